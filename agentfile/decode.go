package agentfile

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/field"
)

// decode fills a document, and says of a mistake where it is and how to fix it.
func decode(raw []byte) (doc document, err error) {
	err = jsonv2.Unmarshal(raw, &doc,
		jsonv2.RejectUnknownMembers(true), jsonv2.MatchCaseInsensitiveNames(true),
		jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(scalarAsText)))
	if twice, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return doc, at(twice.JSONPointer, errors.New("is set twice; remove one"))
	}
	mistake, ok := errors.AsType[*jsonv2.SemanticError](err)
	if !ok {
		return doc, err
	}
	if errors.Is(err, jsonv2.ErrUnknownName) {
		return doc, at(mistake.JSONPointer, unknownField(mistake.JSONPointer.LastToken(), mistake.GoType))
	}
	if own, ok := errors.AsType[hint](err); ok {
		return doc, at(mistake.JSONPointer, own)
	}
	return doc, at(mistake.JSONPointer, errors.New("must be "+shape(mistake.GoType)))
}

func at(pointer jsontext.Pointer, err error) error {
	var path []any
	for token := range pointer.Tokens() {
		if index, notIndex := strconv.Atoi(token); notIndex == nil {
			path = append(path, index)
		} else {
			path = append(path, token)
		}
	}
	if path == nil {
		path = []any{"the file"}
	}
	return field.In(err, path...)
}

// hint is an error that says how to write a value.
type hint string

func (h hint) Error() string { return string(h) }

func shape(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text; put it in quotes if it starts with { or ["
	case reflect.Bool:
		return "true or false"
	case reflect.Int:
		return "a whole number"
	case reflect.Slice:
		return `a list, with "- " before each item`
	}
	return `a mapping of "name: value" lines`
}

func unknownField(name string, owner reflect.Type) error {
	var known []string
	for _, f := range reflect.VisibleFields(owner) {
		if tag, _, _ := strings.Cut(f.Tag.Get("json"), ","); tag != "" {
			known = append(known, tag)
		}
	}
	distance := func(to string) int { return levenshtein.ComputeDistance(strings.ToLower(name), to) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(2, len(name)/3) {
		return fmt.Errorf("is not a field; did you mean %s?", nearest)
	}
	return fmt.Errorf("is not a field; remove it, or use one of %s", strings.Join(known, ", "))
}

// scalarAsText lets "limit: 10" stand where text is due, with its digits as written.
func scalarAsText(dec *jsontext.Decoder, text *string) error {
	if kind := dec.PeekKind(); kind != '0' && kind != 't' && kind != 'f' {
		return errors.ErrUnsupported
	}
	value, err := dec.ReadValue()
	*text = string(value)
	return err
}

// keyword is one of a few words, in any case.
type keyword string

func (k *keyword) UnmarshalText(text []byte) error {
	*k = keyword(strings.ToLower(strings.TrimSpace(string(text))))
	return nil
}

// count is a positive number. Zero would silently mean the default.
type count int

func (c *count) UnmarshalJSON(raw []byte) error {
	n, err := strconv.Atoi(strings.Trim(string(raw), `"`))
	if *c = count(n); err != nil || n < 1 {
		return hint("must be a whole number, 1 or more")
	}
	return nil
}

// names is a list of strings, or one alone.
type names []string

func (n *names) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() == '"' {
		*n = names{""}
		return jsonv2.UnmarshalDecode(dec, &(*n)[0])
	}
	if err := jsonv2.UnmarshalDecode(dec, (*[]string)(n)); err != nil || len(*n) > 0 {
		return err
	}
	return hint("is empty; name at least one, or remove it")
}

type duration time.Duration

var days = regexp.MustCompile(`^(\d{1,4})d`)

func (d *duration) UnmarshalJSON(raw []byte) error {
	text := strings.ToLower(strings.ReplaceAll(strings.Trim(string(raw), `"`), " ", ""))
	text = days.ReplaceAllStringFunc(text, func(days string) string {
		n, _ := strconv.Atoi(strings.TrimSuffix(days, "d"))
		return strconv.Itoa(24*n) + "h"
	})
	parsed, err := time.ParseDuration(text)
	if *d = duration(parsed); err != nil || parsed <= 0 {
		return hint("must be a positive time with its unit, such as 30s, 15m, 24h or 7d")
	}
	return nil
}

// expiry is a duration, or "never".
type expiry time.Duration

func (e *expiry) UnmarshalJSON(raw []byte) error {
	if strings.EqualFold(string(raw), `"never"`) {
		*e = expiry(approval.NoExpiry)
		return nil
	}
	return (*duration)(e).UnmarshalJSON(raw)
}

func (a *approvalEntry) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() == '{' {
		return jsonv2.UnmarshalDecode(dec, (*approvalFields)(a))
	}
	return jsonv2.UnmarshalDecode(dec, &a.When)
}
