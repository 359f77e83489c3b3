package provider

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// DefaultIdleTimeout leaves a slow local model the time to read a long prompt.
const DefaultIdleTimeout = 5 * time.Minute

var transport = &http.Transport{
	Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute,
}

// Client returns an HTTP client that gives a request up when no byte has come for
// idle. It counts bytes and not events, so a provider's pings keep it waiting.
func Client(idle time.Duration) *http.Client {
	return &http.Client{Transport: idleTransport{cmp.Or(idle, DefaultIdleTimeout)}}
}

type idleTransport struct{ idle time.Duration }

func (t idleTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(t.idle, func() { cancel(fmt.Errorf("the model server was silent for %s", t.idle)) })
	release := func() {
		timer.Stop()
		cancel(nil)
	}
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		release()
		return nil, err
	}
	response.Body = idleBody{response.Body, func() { timer.Reset(t.idle) }, release}
	return response, nil
}

type idleBody struct {
	io.ReadCloser
	heard, release func()
}

func (b idleBody) Read(p []byte) (int, error) {
	b.heard()
	return b.ReadCloser.Read(p)
}

func (b idleBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
