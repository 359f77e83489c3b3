package httptool

import (
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/onceward/onceward/tools"
)

// WriteClient returns an HTTP client that sends each request at most once, for
// tools that write. Its error is marked tools.NotSent if the request never left.
//
// http.DefaultClient is not safe for a write. It follows redirects, and when a
// reused connection dies it sends again any request that has an Idempotency-Key.
// This client follows none, and uses each connection for one HTTP/1.1 request.
func WriteClient() *http.Client {
	transport := newTransport()
	transport.DisableKeepAlives = true
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	return &http.Client{Transport: sendOnce{transport}, CheckRedirect: stay}
}

var (
	writeClient   = WriteClient()
	readTransport = newTransport()
	// lookupClient follows no redirect: a login page's 200 must not mean "applied".
	lookupClient = &http.Client{Transport: readTransport, CheckRedirect: stay}
	readClient   = &http.Client{Transport: readTransport, CheckRedirect: stayOnOrigin}
)

func newTransport() *http.Transport {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 32, IdleConnTimeout: tools.DefaultTimeout}
}

func stay(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// stayOnOrigin keeps a tool's headers from reaching another host.
func stayOnOrigin(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return http.ErrUseLastResponse
	}
	if len(via) >= 10 {
		return tools.Refuse(errors.New("too many redirects"))
	}
	return nil
}

type sendOnce struct{ next http.RoundTripper }

func (t sendOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	response, err := t.next.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err != nil && !connected.Load() {
		return nil, tools.NotSent(err)
	}
	return response, err
}
