package conformance

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/models"
)

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestFailuresAreClassified(t *testing.T) {
	const echo = `{"error":{"message":"no luck with ` + canary + `"}}`
	each(t, func(t *testing.T, d dialect) {
		for name, test := range map[string]struct {
			server  http.HandlerFunc
			failure models.Failure
			wait    time.Duration
			says    string
		}{
			"400":              {refuse(400, echo), models.Permanent, 0, "HTTP 400"},
			"401":              {refuse(401, echo), models.Permanent, 0, "no luck with [redacted]"},
			"redirect":         {refuse(307, "", "Location", "/elsewhere"), models.Permanent, 0, "HTTP 307"},
			"429":              {refuse(429, echo), models.Transient, 0, "HTTP 429"},
			"429 seconds":      {refuse(429, echo, "Retry-After", "5"), models.Transient, 5 * time.Second, "HTTP 429"},
			"429 milliseconds": {refuse(429, echo, "Retry-After-Ms", "1500"), models.Transient, 1500 * time.Millisecond, "HTTP 429"},
			"429 in the body":  {refuse(429, `{"error":{"details":[{"retryDelay": "2.5s"}]}}`), models.Transient, 2500 * time.Millisecond, "HTTP 429"},
			"500":              {refuse(500, ""), models.Transient, 0, "HTTP 500"},
			"500 for good":     {refuse(500, echo, "X-Should-Retry", "false"), models.Permanent, 0, "HTTP 500"},
			"502 from a proxy": {refuse(502, "<html>Bad gateway "+canary), models.Transient, 0, "Bad gateway"},
			"529":              {refuse(529, echo), models.Transient, 0, "HTTP 529"},
			"overflow":         {refuse(400, d.overflow), models.Overflow, 0, "HTTP 400"},
			"dropped at once":  {drop, models.Transient, 0, "cannot reach"},
			"empty":            {send(), models.Transient, 0, "ended before"},
			"cut in text":      {d.begins(hello), models.Transient, 0, "ended before"},
			"cut in a call":    {d.begins(findA), models.Transient, 0, "ended before"},
			"dropped in text":  {then(d.begins(hello), drop), models.Transient, 0, "ended before"},
			"garbled":          {send("event: message_start\ndata: {\"" + canary + "\n\n"), models.Transient, 0, ""},
			"overloaded later": {then(d.begins(hello), send(d.overloaded)), models.Transient, 0, "[redacted]"},
			"rejected later":   {then(d.begins(hello), send(d.invalid)), models.Permanent, 0, "[redacted]"},
		} {
			t.Run(name, func(t *testing.T) {
				err := newTalk(t).fail(d.serve(t, test.server).adapter())
				assert.Equal(t, test.failure, err.Failure)
				assert.Equal(t, test.wait, err.RetryAfter)
				assert.ErrorContains(t, err, test.says)
			})
		}
	})
}

func TestRetryAfterAsADate(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		at := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
		err := newTalk(t).fail(d.serve(t, refuse(429, "", "Retry-After", at)).adapter())
		assert.Equal(t, models.Transient, err.Failure)
		assert.InDelta(t, 60, err.RetryAfter.Minutes(), 1)
	})
}

func TestASpentQuotaIsPermanent(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		assert.Equal(t, models.Permanent, newTalk(t).fail(d.serve(t, refuse(429, d.quota)).adapter()).Failure)
	})
}

func TestSilence(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		t.Parallel()
		for _, server := range []http.HandlerFunc{hang, then(d.begins(hello), hang)} {
			err := newTalk(t).fail(d.serve(t, server).with(settings{Idle: time.Second}))
			assert.Equal(t, models.Transient, err.Failure)
			assert.ErrorContains(t, err, "silent for 1s")
		}
	})
}

func TestASlowStreamIsNotSilent(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		t.Parallel()
		ping := func(w http.ResponseWriter, r *http.Request) {
			for range 15 {
				send(": keep-alive\n\n", "\n")(w, r)
				time.Sleep(100 * time.Millisecond)
			}
		}
		reply := newTalk(t).step(d.serve(t, then(ping, d.says(hello))).with(settings{Idle: time.Second}))
		assert.Equal(t, hello.Text, said(reply).Text())
	})
}

func TestCancelEndsTheStream(t *testing.T) {
	each(t, func(t *testing.T, d dialect) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		request := newTalk(t).Request
		request.OnDelta = func(models.Delta) { cancel() }
		_, err := d.serve(t, then(d.begins(hello), hang)).adapter().Step(ctx, request)
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestAURLsPasswordIsNeverQuoted(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(drop))
	defer server.Close()
	each(t, func(t *testing.T, d dialect) {
		host := server.Listener.Addr().String()
		assert.Equal(t, models.Transient, newTalk(t).fail(d.model("test", settings{URL: "http://me:" + canary + "@" + host, Key: "other"})).Failure)
		assert.Equal(t, models.Permanent, newTalk(t).fail(d.model("test", settings{URL: "http://me:" + canary + "@" + host + "x", Key: "other"})).Failure)
	})
}
