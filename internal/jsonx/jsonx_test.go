package jsonx

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestStrictChangesNothingButSpace(t *testing.T) {
	got, err := Strict([]byte(` { "b": 1.10, "a": [9007199254740993, "<\u00e9>", {"B": 1e3}], "c": "b" } `))
	require.NoError(t, err)
	assert.Equal(t, `{"b":1.10,"a":[9007199254740993,"<\u00e9>",{"B":1e3}],"c":"b"}`, string(got))
}

func TestStrictRefusesWhatParsersDisagreeOn(t *testing.T) {
	for raw, want := range map[string]string{
		`{"a":1,"a":2}`:              "duplicate",
		`{"x":[{"k":1,"\u212a":2}]}`: "differ only in case",
		`{"a":{"b":1},"A":2}`:        "differ only in case",
		`"\ud800"`:                   "surrogate",
		"\"\xff\"":                   "UTF-8",
		`1e401`:                      "too large",
		strings.Repeat("9", 129):     "too long",
		`{} {}`:                      "after top-level",
		nested(MaxDepth + 1):         "nested",
	} {
		_, err := Strict([]byte(raw))
		assert.ErrorContains(t, err, want, raw)
	}
	_, err := Strict([]byte(nested(MaxDepth)))
	assert.NoError(t, err)
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestADigestSurvivesTransport(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := Must(rapid.MapOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("<>&\u2028\"é ")))).Draw(t, "value"))
		carried, err := json.MarshalIndent(value, "", " ")
		require.NoError(t, err)
		require.Equal(t, Digest(value), Digest(json.RawMessage(carried)))
	})
}
