package template_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/template"
	"github.com/onceward/onceward/tools"
)

func TestExpand(t *testing.T) {
	t.Setenv("NAME", "{id}")
	scope := template.For(tools.Call{Key: "k", Arguments: json.RawMessage(`{"id":9007199254740993,"note":"${NAME}","заказ":{"n":1},"$key":"mine"}`)})
	for text, want := range map[string]string{
		"{id}/{$key}":          "9007199254740993/k",
		"{note} ${NAME}":       "${NAME} {id}",
		"${env:NAME}":          "{id}",
		"{заказ.n}":            "1",
		"{{print}} ${{HOME}}":  "{print} ${HOME}",
		`{"a": { b }, "c":{}}`: `{"a": { b }, "c":{}}`,
	} {
		got, err := scope.Expand(text, nil)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := scope.Expand("{absent}", nil)
	assert.ErrorIs(t, err, template.ErrAbsent)
}

func TestRedact(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct{ value, echo, want string }{
		{"abc/def+ghi", `abc/def+ghi abc\/def+ghi abc%2Fdef%2Bghi`, "[redacted] [redacted] [redacted]"},
		{"https://hooks.test/services/T000/B000/XXXXXXXX", "no route /services/T000/B000/XXXXXXXX", "no route /[redacted]"},
		{"postgres://app:long-password@db/app", "bad long-password", "bad [redacted]"},
		{"https://shop.test/v1", "https://shop.test/v1/orders", "https://shop.test/v1/orders"},
		{dir, dir + "/a.txt", dir + "/a.txt"},
		{"short", "short", "short"},
		{"0123456789", "cut at 012345", "cut at [redacted]"},
	} {
		t.Setenv("VALUE", c.value)
		scope := template.For(tools.Call{})
		_, err := scope.Variables("${VALUE}")
		require.NoError(t, err)
		assert.Equal(t, c.want, scope.RedactHead(c.echo))
	}
}
