package gateway_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/gateway"
	"github.com/onceward/onceward/gateway/remote"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6")
	rig.Main(m)
}

// bigRefund has an order number that a double would round.
const bigRefund = `{"order":9007199254740993,"cents":5000}`

var (
	refund = scripted.Call("refund", bigRefund)
	both   = []onceward.Right{onceward.RightUse, onceward.RightApprove}
)

// site is a rig behind a gateway. Its agent's approvers are the group finance.
type site struct {
	*rig.Rig
	server  *httptest.Server
	url     string
	config  gateway.Config
	current atomic.Pointer[gateway.Gateway]
	// token is alice's, who has both rights and is in finance.
	token string
}

// newSite returns a parallel test's site, with no worker yet.
func newSite(t *testing.T, script ...scripted.Step) *site {
	t.Parallel()
	s := &site{Rig: rig.New(t, script...)}
	s.Agent.Approvers = []string{"group:finance"}
	s.Agent.Tools = append(s.Agent.Tools, report)
	serve := func(w http.ResponseWriter, r *http.Request) { s.current.Load().ServeHTTP(w, r) }
	s.server = httptest.NewServer(http.StripPrefix("/mounted", http.HandlerFunc(serve)))
	s.url = s.server.URL + "/mounted"
	s.config = gateway.Config{Agents: []string{s.Agent.Name}, URL: s.url, Logger: rig.Logger()}
	s.replace()
	t.Cleanup(func() {
		s.current.Load().Close()
		s.server.Close()
	})
	s.token = s.newToken(s.Ctx, "alice", both...)
	return s
}

// replace puts a new gateway, made from config, in the place of the old one.
func (s *site) replace() {
	g, err := gateway.New(s.Ctx, s.Client, s.config)
	require.NoError(s.T, err)
	if old := s.current.Swap(g); old != nil {
		old.Close()
	}
}

func (s *site) newToken(ctx context.Context, name string, rights ...onceward.Right) string {
	secret, _, err := s.Client.NewToken(ctx, onceward.Grant{Person: approval.Person{Name: name, Groups: []string{"finance"}}, Rights: rights})
	require.NoError(s.T, err)
	return secret
}

func (s *site) remote(token string) *remote.Client {
	client, err := remote.New(remote.Config{URL: s.url, Token: token})
	require.NoError(s.T, err)
	return client
}

// waiting starts a worker, and returns the approval that the session's first turn waits for.
func (s *site) waiting() onceward.Interrupt {
	return s.Only(s.Start().Run("go"), approval.KindApproval)
}

type response struct {
	status int
	header http.Header
	body   string
}

// open makes a request such as "GET /v1/me", with headers as names and values in turn.
func (s *site) open(request, body string, headers ...string) *http.Response {
	s.T.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.Ctx, method, s.url+path, strings.NewReader(body))
	require.NoError(s.T, err)
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	got, err := s.server.Client().Do(r)
	require.NoError(s.T, err)
	return got
}

// do is open, and reads the body unless it is a stream.
func (s *site) do(request, body string, headers ...string) response {
	s.T.Helper()
	got := s.open(request, body, headers...)
	defer got.Body.Close()
	var content []byte
	if got.Header.Get("Content-Type") != "text/event-stream" {
		var err error
		content, err = io.ReadAll(got.Body)
		require.NoError(s.T, err)
	}
	return response{got.StatusCode, got.Header, string(content)}
}

func bearer(token string, headers ...string) []string {
	return append([]string{"Authorization", "Bearer " + token}, headers...)
}

func (r response) cookie() string {
	pair, _, _ := strings.Cut(r.header.Get("Set-Cookie"), ";")
	return pair
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

const hostilePage = `<script>document.title = "ran"</script>`

// report sets state, returns an image, and saves that and a page with a script.
var report = tools.New("report", "", tools.ReadOnly, func(_ context.Context, call tools.Call, _ struct{}) (none tools.Result[string], err error) {
	var chart bytes.Buffer
	if err := png.Encode(&chart, image.NewGray(image.Rect(0, 0, 160, 40))); err != nil {
		return none, err
	}
	return tools.Respond("saved", message.File("image/png", chart.Bytes())), errors.Join(
		tools.State[int]("reports").Set(call, 1),
		call.Workspace.Save("chart.png", "image/png", chart.Bytes()),
		call.Workspace.Save("report.html", "text/html", []byte(hostilePage)))
})
