package jsonx

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on strict JSON. Those on numbers keep exact arithmetic cheap.
const (
	MaxDepth     = 64
	maxNumberLen = 128
	maxExponent  = 400
)

// Compact removes the white space from a JSON value and changes nothing else.
// It refuses invalid Unicode and duplicate keys.
func Compact(raw []byte) (json.RawMessage, error) {
	value := jsontext.Value(bytes.Clone(raw))
	err := value.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false))
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	return json.RawMessage(value), nil
}

// Strict compacts a JSON value that every parser must read alike. Beyond what
// Compact refuses, it refuses keys that differ only in case, which Go's decoder
// would merge, and values past the limits.
func Strict(raw []byte) (json.RawMessage, error) {
	compact, err := Compact(raw)
	if err != nil {
		return nil, err
	}
	dec := jsontext.NewDecoder(bytes.NewReader(compact))
	var open []map[string]string // for each open object: folded key to key
	for {
		within, read := dec.StackIndex(dec.StackDepth())
		token, err := dec.ReadToken()
		switch {
		case errors.Is(err, io.EOF):
			return compact, nil
		case err != nil:
			return nil, err
		case dec.StackDepth() > MaxDepth:
			return nil, fmt.Errorf("nested more than %d levels deep", MaxDepth)
		}
		switch kind := token.Kind(); {
		case kind == '{':
			open = append(open, map[string]string{})
		case kind == '}':
			open = open[:len(open)-1]
		case kind == '0' && !tractable(token.String()):
			return nil, fmt.Errorf("the number at %s is too long or too large", dec.StackPointer())
		case kind == '"' && within == '{' && read%2 == 0:
			keys, key := open[len(open)-1], token.String()
			if twin, ok := keys[Fold(key)]; ok {
				return nil, fmt.Errorf("the keys %q and %q differ only in case", twin, key)
			}
			keys[Fold(key)] = key
		}
	}
}

func tractable(number string) bool {
	_, exponent, ok := strings.Cut(strings.ToLower(number), "e")
	if !ok {
		return len(number) <= maxNumberLen
	}
	n, err := strconv.Atoi(exponent)
	return err == nil && len(number) <= maxNumberLen && -maxExponent <= n && n <= maxExponent
}

// Fold maps all spellings that strings.EqualFold holds equal to one of them.
func Fold(s string) string {
	return strings.Map(func(r rune) rune {
		least := r
		for next := unicode.SimpleFold(r); next != r; next = unicode.SimpleFold(next) {
			least = min(least, next)
		}
		return least
	}, s)
}
