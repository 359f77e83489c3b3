// Package jsonx encodes, hashes and strictly parses JSON without ever passing a
// number through a float.
package jsonx

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
)

// Marshal is json.Marshal without the escaping of <, > and &, which people and
// models would have to read through.
func Marshal(v any) (json.RawMessage, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), nil
}

// Must is Marshal for a value that is known to encode.
func Must(v any) json.RawMessage {
	raw, err := Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("encode %T: %v", v, err))
	}
	return raw
}

// Hash returns the SHA-256 of the parts, one after another, in hex.
func Hash(parts ...[]byte) string {
	sum := sha256.New()
	for _, part := range parts {
		sum.Write(part)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Digest hashes the JSON encoding of v. Raw JSON inside v has the same digest
// after it is indented or HTML-escaped, as Temporal's payload converter and
// pretty-printers do. Invalid raw JSON has the empty digest, which matches none.
func Digest(v any) string {
	raw, err := json.Marshal(v)
	if err != nil {
		return ""
	}
	return Hash(raw)
}

// Unmarshal is json.Unmarshal, except that a number in an any is a json.Number.
func Unmarshal(raw []byte, v any) error {
	dec := json.NewDecoder(bytes.NewReader(raw))
	dec.UseNumber()
	return dec.Decode(v)
}

// Decode parses raw into maps, slices and json.Number.
func Decode(raw []byte) (v any, err error) {
	err = Unmarshal(raw, &v)
	return v, err
}

// OrText returns data if it is JSON, and otherwise data as a JSON string.
func OrText(data []byte) json.RawMessage {
	if compact, err := Compact(data); err == nil {
		return compact
	}
	return Must(string(data))
}
