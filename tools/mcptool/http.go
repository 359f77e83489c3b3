package mcptool

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

const versionHeader = "Mcp-Protocol-Version"

// connectHTTP returns a connection that sends each message once and follows no
// redirect. The SDK may resume a reply's stream, which sends no request again.
func connectHTTP(ctx context.Context, at address, version *atomic.Pointer[string]) (mcp.Connection, error) {
	client := httptool.WriteClient()
	client.Transport = endpoint{at, version, client.Transport}
	transport := &mcp.StreamableClientTransport{
		// The SDK quotes this in its errors, and the rest of a URL may be a secret.
		Endpoint:   at.url.Scheme + "://" + at.url.Host,
		HTTPClient: client, DisableStandaloneSSE: true, MaxRetries: 2, MaxEventSize: maxMessage,
	}
	return transport.Connect(ctx)
}

// endpoint addresses the SDK's requests, and notes what becomes of them.
type endpoint struct {
	address
	version *atomic.Pointer[string]
	next    http.RoundTripper
}

func (e endpoint) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL = e.url
	if user := e.url.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	for name, value := range e.headers {
		request.Header.Set(name, value)
	}
	// Behind a tap, the SDK's transport is not told which version was agreed.
	if version := e.version.Load(); version != nil && request.Header.Get(versionHeader) == "" {
		request.Header.Set(versionHeader, *version)
	}
	x := watched(request.Context())
	if x == nil || request.Method != http.MethodPost {
		x = &exchange{}
	}
	if x.key != "" {
		request.Header.Set("Idempotency-Key", x.key)
	}

	response, err := e.next.RoundTrip(request)
	if x.left = err == nil || tools.Classify(err).Certainty != tools.Unsent; err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		x.rejection = response
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxMessage)
	return response, nil
}
