package schema

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAdmit(t *testing.T) {
	s, err := Compile(json.RawMessage(`{"type":"object","$defs":{"line":{"properties":{"amount":{"maximum":9007199254740992}}}},
		"properties":{"lines":{"items":{"$ref":"#/$defs/line"}},"labels":{"type":"object"}}}`))
	require.NoError(t, err)
	for raw, want := range map[string]string{
		`{"lines":[{"amount":9007199254740992}],"labels":{"Amount":1}}`: "",
		`{"lines":[{"amount":9007199254740993}]}`:                       "/lines/0/amount",
		`{"lines":[{"AMOUNT":9007199254740993}]}`:                       `"AMOUNT" must be spelled "amount"`,
		`{"Lines":[]}`: `"Lines" must be spelled "lines"`,
	} {
		if _, err := s.Admit(json.RawMessage(raw)); want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestCompileFollowsNoReferenceOutOfTheSchema(t *testing.T) {
	for _, ref := range []string{"other.json", "file:///schema.json", "http://127.0.0.1:1/schema.json", "#/$defs/missing"} {
		_, err := Compile(json.RawMessage(`{"$ref":"` + ref + `"}`))
		assert.Error(t, err, ref)
	}
}
