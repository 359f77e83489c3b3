package httptool_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

type entries = map[string]string

func TestValuesAreEscapedForTheirPlace(t *testing.T) {
	t.Setenv("SHOP", serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, strings.TrimSpace(fmt.Sprintf("%s %s%s", r.RequestURI, r.Header.Get("Note"), body)))
	}))
	type request = httptool.Request
	for _, c := range []struct {
		request         request
		arguments, want string
	}{
		{request{Method: "GET", URL: "/o/{id}"}, `{"id":9007199254740993}`, "/o/9007199254740993"},
		{request{Method: "GET", URL: "/o/{id}"}, `{"id":"a/b?x=1#y %2F"}`, "/o/a%2Fb%3Fx=1%23y%20%252F"},
		{request{Method: "GET", URL: "/é x/{id}?q=é x"}, `{"id":"a/b"}`, "/%C3%A9%20x/a%2Fb?q=%C3%A9%20x"},
		{request{Method: "GET", URL: "/o/{id}"}, `{"id":"${SHOP}{$key}"}`, "/o/$%7BSHOP%7D%7B$key%7D"},
		{request{Method: "GET", URL: "/o?q={note}&k={$key}"}, `{"note":"a&b=c d"}`, "/o?q=a%26b%3Dc+d&k=k1"},
		{request{Method: "GET", URL: "/o", Query: entries{"t": "{tags}", "n": "n:{note}"}}, `{"tags":["a&",2]}`, "/o?t=a%26&t=2"},
		{request{Method: "GET", URL: "/o?role=user"}, `{"Role":"admin","id":1,"note":null}`, "/o?role=user&id=1"},
		{request{Method: "GET", URL: "/o", Headers: entries{"Note": "{note}", "Id": "{id}"}}, `{"note":"a b"}`, "/o a b"},
		{request{Method: "POST", URL: "/o"}, `{"id":9007199254740993,"note":1.10}`, `/o {"id":9007199254740993,"note":1.10}`},
		{
			request{Method: "PUT", URL: "/o", Body: json.RawMessage(`{"a":"{id}","b":["say {note}"],"c":"{tags}","d":9007199254740993}`)},
			`{"id":9007199254740993,"note":"\",\"x\":\""}`, `/o {"a":9007199254740993,"b":["say \",\"x\":\""],"d":9007199254740993}`,
		},
		{request{Method: "POST", URL: "/o", Form: entries{"a": "{note}", "b": "{id}"}}, `{"note":"x&b=1"}`, "/o a=x%26b%3D1"},
	} {
		c.request.URL = "${SHOP}" + c.request.URL
		tool := spec(t, httptool.Tool{Name: "t", Effect: tools.ReadOnly, Input: input, Request: c.request})
		require.NoError(t, tool.Accept(json.RawMessage(c.arguments)))
		result, err := tool.Run(t.Context(), call(c.arguments))
		require.NoError(t, err)
		var sent string
		require.NoError(t, json.Unmarshal(result.Output, &sent))
		assert.Equal(t, c.want, sent)
	}
}

func TestValuesThatCannotBeSentAreRefusedEarly(t *testing.T) {
	tool := post("${NOT_SET}/o/{id}", tools.Irreversible)
	tool.Request.Headers = entries{"Note": "{note}"}
	accept := spec(t, tool).Accept
	require.NoError(t, accept(json.RawMessage(`{"id":"a..b"}`)))
	for _, arguments := range []string{`{}`, `{"id":null}`, `{"id":""}`, `{"id":"."}`, `{"id":".."}`, `{"id":"a/../b"}`, `{"id":"..\\b"}`, `{"id":1,"note":"a\r\nB: c"}`} {
		assert.Error(t, accept(json.RawMessage(arguments)), arguments)
	}
	_, err := spec(t, tool).Run(t.Context(), call(`{"id":1}`))
	assert.EqualError(t, err, "${NOT_SET} is not set in the worker's environment")
}

func TestOnlyAWriteCarriesItsKey(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Idempotency-Key")) })
	for effect, want := range map[tools.Effect]string{tools.ReadOnly: "", tools.Idempotent: `"k1"`, tools.Irreversible: `"k1"`} {
		result, err := run(t, post(url, effect))
		require.NoError(t, err)
		assert.Equal(t, want, string(result.Output))
	}
}
