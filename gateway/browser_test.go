package gateway_test

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/gateway"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// node returns what runs a script of testdata with more environment. It skips the test if
// Node or the npm package is absent.
func (s *site) node(script, pkg string) func(env ...string) {
	modules := os.Getenv("ONCEWARD_TEST_NODE_MODULES")
	if _, err := os.Stat(filepath.Join(modules, pkg)); err != nil || modules == "" {
		s.T.Skipf("set ONCEWARD_TEST_NODE_MODULES to a node_modules folder that holds %s", pkg)
	}
	if _, err := exec.LookPath("node"); err != nil {
		s.T.Skip("node is not installed")
	}
	return func(env ...string) {
		cmd := exec.CommandContext(s.Ctx, "node", filepath.Join("testdata", script))
		cmd.Env = append(append(os.Environ(), "NODE_PATH="+modules), env...)
		out, err := cmd.CombinedOutput()
		require.NoError(s.T, err, "%s", out)
	}
}

// teller is a model that answers each message with its call. It reports on a result in two
// pieces, the second after release.
func teller(calls map[string]scripted.Step, release <-chan struct{}) models.Model {
	return models.Func(func(ctx context.Context, request models.Request) (models.Reply, error) {
		last := request.Messages[len(request.Messages)-1]
		if last.Result() == nil {
			return calls[last.Text()](request)
		}
		first, second := "That is settled: ", string(last.Result().Status)+". <b>Anything else?</b>"
		request.Stream(message.KindText, first)
		select {
		case <-release:
		case <-ctx.Done():
		}
		return scripted.Say(first + second)(request)
	})
}

var pickAddress = tools.New("ship", "", tools.ReadOnly, func(_ context.Context, call tools.Call, _ struct{ Note string }) (tools.Result[string], error) {
	if len(call.Answers) > 0 {
		return tools.Respond(string(call.Answers[0])), nil
	}
	return tools.Ask[string](tools.Question{Prompt: "How should the replacement be sent?", Schema: json.RawMessage(`{"type":"object","required":["speed","parcel"],"properties":{
		"speed":{"enum":["standard","express"]},"parcel":{"type":"integer","description":"The number on the label."},"gift":{"type":"boolean"}}}`)}), nil
})

func TestThePageInChromium(t *testing.T) {
	s := newSite(t)
	run := s.node("inbox.cjs", "playwright-core")
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("ONCEWARD_TEST_CHROMIUM"), "chromium"))
	if err != nil {
		t.Skip("chromium is not installed, and ONCEWARD_TEST_CHROMIUM names no other")
	}
	released, release := context.WithCancel(s.Ctx)
	defer release()
	control := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { release() }))
	defer control.Close()

	s.Agent.Name, s.Agent.Tools = "support", append(s.Agent.Tools, pickAddress)
	s.Agent.Model = teller(map[string]scripted.Step{
		"Refund my kettle":  refund,
		"Refund order 1043": scripted.Call("refund", `{"order":1043,"cents":1800}`),
		"Send a new one":    scripted.Call("ship", map[string]string{"Note": "to \u202emoc.live\u200b <img src=x>"}),
		"Make a report":     scripted.Call("report", "{}"),
	}, released.Done())
	s.Shop.Intercept(func(w http.ResponseWriter, r *http.Request, shop http.Handler) {
		if len(s.Shop.Refunds()) == 1 {
			shop.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		shop.ServeHTTP(w, r)
	})
	s.config.Agents = []string{s.Agent.Name}
	s.withOIDC()
	s.Start()
	link, _, err := s.Client.NewToken(s.Ctx, onceward.Grant{
		Person: approval.Person{Name: "bob", Groups: []string{"finance"}}, Rights: both, Kind: store.TokenLink, Life: time.Hour,
	})
	require.NoError(t, err)
	run("CHROMIUM="+chromium, "LINK="+gateway.Link(s.url, link), "TOKEN="+s.token, "RELEASE="+control.URL)

	refunds := s.Shop.Refunds()
	require.Len(t, refunds, 2)
	assert.Equal(t, []int64{9007199254740993, 2500}, []int64{refunds[0].Order, refunds[0].Cents})
	s.Session = "ticket-8"
	assert.Equal(t, "person", s.Show().Calls[0].SettledBy)
	s.Session = "ticket-9"
	assert.Contains(t, string(s.Show().Calls[0].Output), `{\"speed\":\"express\",\"parcel\":9007199254740997}`)
}
