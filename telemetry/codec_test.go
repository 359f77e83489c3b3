package telemetry

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/seal"
)

const (
	secret = "a-secret-of-at-least-32-characters"
	ui     = "http://localhost:8233"
)

type headers = map[string]string

func TestWhoMayUseTheCodec(t *testing.T) {
	keys, err := seal.Parse(base64.StdEncoding.EncodeToString(make([]byte, 32)))
	require.NoError(t, err)
	options := CodecOptions{Secret: secret, Origins: []string{ui}}
	handler, err := CodecHandler(seal.Codec{Keys: keys}, options)
	require.NoError(t, err)
	send := func(method, path, body string, with headers) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(method, CodecPath+path, strings.NewReader(body))
		for name, value := range with {
			r.Header.Set(name, value)
		}
		handler.ServeHTTP(w, r)
		return w
	}
	const plain = `{"payloads":[{"data":"aGVsbG8="}]}`
	sealed := send(http.MethodPost, "encode", plain, headers{"Authorization": "Bearer " + secret}).Body.String()
	require.NotContains(t, sealed, "aGVsbG8=")

	form := headers{"Content-Type": "application/x-www-form-urlencoded"}
	assert.Empty(t, send(http.MethodPost, "login", "secret=wrong", form).Header().Get("Set-Cookie"))
	cookie, err := http.ParseSetCookie(send(http.MethodPost, "login", "secret="+secret, form).Header().Get("Set-Cookie"))
	require.NoError(t, err)
	assert.True(t, cookie.HttpOnly)
	assert.NotContains(t, cookie.Value, secret)
	form["X-Forwarded-Proto"] = "https"
	assert.Contains(t, send(http.MethodPost, "login", "secret="+secret, form).Header().Get("Set-Cookie"), "Secure")

	pass := func(value string) headers { return headers{"Origin": ui, "Cookie": cookieName + "=" + value} }
	for name, c := range map[string]struct {
		with   headers
		status int
	}{
		"the CLI":             {headers{"Authorization": "Bearer " + secret}, http.StatusOK},
		"the UI":              {pass(cookie.Value), http.StatusOK},
		"no credentials":      {headers{"Origin": ui}, http.StatusUnauthorized},
		"a wrong secret":      {headers{"Authorization": "Bearer " + secret + "!"}, http.StatusUnauthorized},
		"an expired pass":     {pass((&codecServer{CodecOptions: options}).pass(time.Now().Unix() - 1)), http.StatusUnauthorized},
		"an extended pass":    {pass("9" + cookie.Value), http.StatusUnauthorized},
		"a pass, from no UI":  {headers{"Cookie": cookieName + "=" + cookie.Value}, http.StatusUnauthorized},
		"another site's page": {headers{"Origin": "http://localhost:3000", "Cookie": cookieName + "=" + cookie.Value}, http.StatusForbidden},
	} {
		got := send(http.MethodPost, "decode", sealed, c.with)
		assert.Equal(t, c.status, got.Code, name)
		assert.Equal(t, c.status == http.StatusOK, strings.Contains(got.Body.String(), "aGVsbG8="), name)
		assert.Equal(t, c.with["Origin"] == ui, got.Header().Get("Access-Control-Allow-Origin") != "", name)
	}
	assert.Equal(t, http.StatusNoContent, send(http.MethodOptions, "decode", "", headers{"Origin": ui}).Code)
}

func TestACodecEndpointRefusesWeakSettings(t *testing.T) {
	for _, options := range []CodecOptions{
		{}, {Secret: "short"}, {Secret: secret, Origins: []string{"*"}}, {Secret: secret, Origins: []string{ui + "/"}}, {Secret: secret, Origins: []string{""}},
	} {
		_, err := CodecHandler(seal.Codec{}, options)
		assert.Error(t, err, options)
	}
}
