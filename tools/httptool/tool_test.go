package httptool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

var input = json.RawMessage(`{"type":"object","properties":{"id":{},"note":{},"tags":{}}}`)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answer(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func post(url string, effect tools.Effect) httptool.Tool {
	return httptool.Tool{Name: "t", Effect: effect, Input: input, Request: httptool.Request{Method: "POST", URL: url}}
}

func spec(t *testing.T, tool httptool.Tool) tools.Spec {
	t.Helper()
	spec, err := tool.Spec()
	require.NoError(t, err)
	return spec
}

func call(arguments string) tools.Call {
	return tools.Call{Key: "k1", Arguments: json.RawMessage(arguments)}
}

func run(t *testing.T, tool httptool.Tool) (tools.Result[json.RawMessage], error) {
	t.Helper()
	return spec(t, tool).Run(t.Context(), call(`{}`))
}

// certainty is empty for a success.
func certainty(_ tools.Result[json.RawMessage], err error) tools.Certainty {
	if err == nil {
		return ""
	}
	return tools.Classify(err).Certainty
}

func TestOutcomeOfEachStatus(t *testing.T) {
	for _, c := range []struct {
		statuses    []int
		write, read tools.Certainty
	}{
		{[]int{200, 201, 202, 204}, "", ""},
		{[]int{400, 401, 403, 404, 422, 402}, tools.Refused, tools.Refused},
		{[]int{429}, tools.Throttled, tools.Throttled},
		{[]int{301, 303, 307, 405, 409}, tools.Ambiguous, tools.Refused},
		{[]int{408, 500, 502, 503, 504}, tools.Ambiguous, tools.Ambiguous},
	} {
		for _, status := range c.statuses {
			tool := post(serve(t, answer(status, "text/plain", "")), tools.Irreversible)
			tool.Refusals = []int{402}
			assert.Equal(t, c.write, certainty(run(t, tool)), "a write that got %d", status)
			tool.Effect = tools.ReadOnly
			assert.Equal(t, c.read, certainty(run(t, tool)), "a read that got %d", status)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	_, err := run(t, post(serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "5")
		w.WriteHeader(http.StatusTooManyRequests)
	}), tools.Idempotent))
	assert.Equal(t, 5*time.Second, tools.Classify(err).RetryAfter)
}

func TestRequestThatNeverLeft(t *testing.T) {
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	assert.Equal(t, tools.Unsent, certainty(run(t, post(closed.URL, tools.Irreversible))))

	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	assert.Equal(t, tools.Unsent, certainty(run(t, post(untrusted.URL, tools.Irreversible))))
}

func TestTransportDoesNotResendOnAWarmConnection(t *testing.T) {
	// The second request is applied and gets no reply.
	downstream := func(seen *atomic.Int64) string {
		return serve(t, func(http.ResponseWriter, *http.Request) {
			if seen.Add(1) == 2 {
				panic(http.ErrAbortHandler)
			}
		})
	}
	var control, seen atomic.Int64
	url := downstream(&control)
	for range 2 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader("{}"))
		require.NoError(t, err)
		request.Header.Set("Idempotency-Key", "k1")
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
	}
	require.EqualValues(t, 3, control.Load(), "the default client does resend")

	tool := post(downstream(&seen), tools.Irreversible)
	assert.Empty(t, certainty(run(t, tool)))
	assert.Equal(t, tools.Ambiguous, certainty(run(t, tool)))
	assert.EqualValues(t, 2, seen.Load())
}

func TestRedirects(t *testing.T) {
	var arrived atomic.Int64
	count := func(http.ResponseWriter, *http.Request) { arrived.Add(1) }
	mux := http.NewServeMux()
	mux.HandleFunc("/here", count)
	mux.Handle("/near", http.RedirectHandler("/here", http.StatusTemporaryRedirect))
	mux.Handle("/far", http.RedirectHandler(serve(t, count), http.StatusTemporaryRedirect))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusTemporaryRedirect))
	url := serve(t, mux.ServeHTTP)

	assert.Equal(t, tools.Ambiguous, certainty(run(t, post(url+"/near", tools.Idempotent))))
	assert.Equal(t, tools.Refused, certainty(run(t, post(url+"/far", tools.ReadOnly))))
	assert.Equal(t, tools.Refused, certainty(run(t, post(url+"/loop", tools.ReadOnly))))
	assert.Zero(t, arrived.Load())
	assert.Empty(t, certainty(run(t, post(url+"/near", tools.ReadOnly))))
	assert.EqualValues(t, 1, arrived.Load())
}

func TestOnlyATimeoutBreaksOffAWrite(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	write := spec(t, post(serve(t, func(http.ResponseWriter, *http.Request) {
		cancel(tools.ErrCancelled)
		time.Sleep(50 * time.Millisecond)
	}), tools.Irreversible))
	assert.Empty(t, certainty(write.Run(ctx, call(`{}`))))

	ctx, cancel = context.WithCancelCause(t.Context())
	write = spec(t, post(serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel(context.DeadlineExceeded)
		<-r.Context().Done()
	}), tools.Irreversible))
	assert.Equal(t, tools.Ambiguous, certainty(write.Run(ctx, call(`{}`))))
}

func TestBodies(t *testing.T) {
	const png = "\x89PNG\r\n\x1a\n\xff"
	for _, c := range []struct{ contentType, body, output, media string }{
		{"application/json", `{"id": 9007199254740993}`, `{"id":9007199254740993}`, ""},
		{"application/json", "\uFEFF[1]", `[1]`, ""},
		{"text/plain", "a <b>", `"a <b>"`, ""},
		{"text/plain; charset=iso-8859-1", "caf\xe9", `"café"`, ""},
		{"text/plain", "caf\xe9", "\"caf\uFFFD\"", ""},
		{"image/png", "", "", ""},
		{"image/png", png, "", "image/png"},
		{"image/png; charset=utf-8", png, "", "image/png"},
		{"application/pdf", "%PDF", "", "application/pdf"},
		{"", png, "", "application/octet-stream"},
	} {
		result, err := run(t, post(serve(t, answer(200, c.contentType, c.body)), tools.ReadOnly))
		require.NoError(t, err)
		assert.Equal(t, c.output, string(result.Output), c.contentType)
		if c.media != "" {
			assert.Equal(t, []message.Part{message.File(c.media, []byte(c.body))}, result.Parts, c.contentType)
		}
	}
}

func TestSuccessWithABadBodyIsStillASuccess(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"over the limit": answer(200, "text/plain", strings.Repeat("x", tools.MaxResult+1)),
		"broke off": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "{")
		},
	} {
		url := serve(t, handler)
		result, err := run(t, post(url, tools.Irreversible))
		require.NoError(t, err)
		assert.Contains(t, result.Parts[0].Text, want)
		_, err = run(t, post(url, tools.ReadOnly))
		assert.ErrorContains(t, err, want)
	}
}

func TestSecretsAreRedacted(t *testing.T) {
	t.Setenv("TOKEN", "canary/one+two")
	for name, handler := range map[string]http.HandlerFunc{
		"success": func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header, r.URL) },
		"error":   func(w http.ResponseWriter, r *http.Request) { http.Error(w, fmt.Sprint(r.Header, r.URL), 500) },
		"not HTTP": func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprintf(conn, "%s\r\n", r.URL.Query().Get("token"))
		},
	} {
		tool := post(serve(t, handler), tools.Irreversible)
		tool.Request.Query = map[string]string{"token": "${TOKEN}"}
		tool.Request.Headers = map[string]string{"Authorization": "Bearer ${TOKEN}", "X-Api-Key": "written-canary"}
		result, err := run(t, tool)
		said := fmt.Sprint(string(result.Output), err)
		assert.NotContains(t, said, "canary", name)
		assert.Contains(t, said, "[redacted]", name)
	}
}
