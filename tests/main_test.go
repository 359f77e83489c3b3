// Package tests proves Onceward's guarantees end to end: on a real Temporal
// server, counting effects at a real downstream.
package tests

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

func TestMain(m *testing.M) {
	// Most tests wait on timers, so more run at once than there are cores.
	_ = flag.Set("test.parallel", "8")
	rig.Main(m)
}

const (
	done    = message.Done
	failed  = message.Failed
	notRun  = message.NotRun
	unknown = message.Unknown
	pending = message.Pending

	kindApproval = approval.KindApproval
	kindQuestion = approval.KindQuestion
	kindUnknown  = approval.KindUnknownOutcome
)

var (
	say   = scripted.Say
	echo  = scripted.Echo()
	reply = scripted.Reply
	part  = scripted.CallPart
	never = approval.Policy{When: approval.Never()}
)

type none = struct{}

// start returns a parallel test's rig, with no worker yet.
func start(t *testing.T, script ...scripted.Step) *rig.Rig {
	t.Helper()
	t.Parallel()
	return rig.New(t, script...)
}

func refundPart(order, cents int64) message.Part {
	return part("refund", fmt.Sprintf(`{"order":%d,"cents":%d}`, order, cents))
}

func refund(order, cents int64) scripted.Step { return reply(refundPart(order, cents)) }

func findPart(order int64) message.Part { return part("find_order", map[string]int64{"order": order}) }

func raw(s string) json.RawMessage { return json.RawMessage(s) }

func gated(r *rig.Rig, policy approval.Policy) httptool.Tool {
	tool := r.Refund()
	tool.Approval = policy
	return tool
}

// reconciled is the refund tool, ungated and with a reconciler.
func reconciled(r *rig.Rig, settle time.Duration) httptool.Tool {
	tool := gated(r, never)
	tool.Reconcile = &httptool.Reconcile{Settle: settle, Request: httptool.Request{URL: r.ShopURL + "/refunds/{$key}"}}
	return tool
}

// simple is an ungated Go tool with no arguments.
func simple(name string, effect tools.Effect, run func(context.Context, tools.Call) (string, error)) *tools.Func[none, string] {
	return tools.New(name, "", effect, func(ctx context.Context, call tools.Call, _ none) (tools.Result[string], error) {
		out, err := run(ctx, call)
		return tools.Respond(out), err
	}).WithApproval(never)
}

// latch holds whoever enters it until it is opened, whatever their context says.
type latch struct {
	entered chan struct{}
	opened  chan struct{}
	open    func()
}

func newLatch(t *testing.T) *latch {
	l := &latch{entered: make(chan struct{}, 100), opened: make(chan struct{})}
	l.open = sync.OnceFunc(func() { close(l.opened) })
	t.Cleanup(l.open)
	return l
}

func (l *latch) enter() {
	l.entered <- struct{}{}
	<-l.opened
}

func receive[T any](r *rig.Rig, from <-chan T) (value T) {
	r.T.Helper()
	select {
	case value = <-from:
	case <-r.Ctx.Done():
		require.FailNow(r.T, "nothing was received")
	}
	return value
}

// onPost replaces the shop's answers to POSTs, which it counts from one.
func onPost(r *rig.Rig, handle func(n int64, w http.ResponseWriter, commit func(http.ResponseWriter))) *atomic.Int64 {
	posts := new(atomic.Int64)
	r.Shop.Intercept(func(w http.ResponseWriter, req *http.Request, shop http.Handler) {
		if req.Method != http.MethodPost {
			shop.ServeHTTP(w, req)
			return
		}
		handle(posts.Add(1), w, func(w http.ResponseWriter) { shop.ServeHTTP(w, req) })
	})
	return posts
}

func hangUp() { panic(http.ErrAbortHandler) }

// loseFirstAnswer makes the shop hang up on the first refund, after or before it
// has made it.
func loseFirstAnswer(r *rig.Rig, afterCommit bool) *atomic.Int64 {
	return onPost(r, func(n int64, w http.ResponseWriter, commit func(http.ResponseWriter)) {
		if n > 1 {
			commit(w)
			return
		}
		if afterCommit {
			commit(httptest.NewRecorder())
		}
		hangUp()
	})
}

// told is everything but the assistant's own words in the model's last request.
func told(r *rig.Rig) string {
	requests := r.Model.Requests()
	return strings.Join(heard(requests[len(requests)-1]), "\n")
}

func heard(request models.Request) (texts []string) {
	for _, m := range request.Messages {
		if result := m.Result(); result != nil {
			texts = append(texts, result.Text())
		} else if m.Role != message.Assistant {
			texts = append(texts, m.Text())
		}
	}
	return texts
}

func requireTurn(t *testing.T, s *onceward.Session, status onceward.Status, calls ...message.Status) {
	t.Helper()
	require.Equal(t, status, s.Status, "%s %+v", s.Error, s.Calls)
	require.Equal(t, append([]message.Status{}, calls...), rig.Statuses(s), "%+v", s.Calls)
}

func requireRefused(t *testing.T, receipt *onceward.Receipt, reason string) {
	t.Helper()
	require.False(t, receipt.Accepted, "the decision was accepted")
	require.Contains(t, receipt.Reason, reason)
}

func refunded(r *rig.Rig) []int64 {
	cents := []int64{}
	for _, refund := range r.Shop.Refunds() {
		cents = append(cents, refund.Cents)
	}
	return cents
}

func settled(s *onceward.Session) bool {
	return s.Status != onceward.Running && s.Status != onceward.Waiting && len(s.Pending) == 0
}
