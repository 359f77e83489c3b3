//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/embedded"
	"github.com/onceward/onceward/internal/shop"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/tools/httptool"
)

// This file is the child processes' side.

const roleVariable = "ONCEWARD_CRASH_ROLE"

// role tells a child process what to be.
type role struct {
	Name, Home, Temporal, Shop, Store string
}

// The two agents differ only in that the second has no reconciler, so that people
// must resolve all of its unknown outcomes.
var agents = []string{"reconciled", "unaided"}

const (
	approver = "approver"
	settle   = 3 * time.Second
)

// playRole never returns in a child process.
func playRole() {
	var r role
	if json.Unmarshal([]byte(os.Getenv(roleVariable)), &r) != nil {
		return
	}
	// A child does not outlive the harness, which holds its standard input open.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := map[string]func(context.Context) error{"server": r.serve, "worker": r.work, "plain": r.workPlain}[r.Name](ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func (r role) serve(ctx context.Context) error {
	host, err := embedded.Options{NoUI: true, Port: int(netip.MustParseAddrPort(r.Temporal).Port())}.Start(ctx, r.Home)
	if err != nil {
		return err
	}
	<-ctx.Done()
	return host.Close()
}

func (r role) connect(ctx context.Context) (*onceward.Client, error) {
	return onceward.Connect(ctx, onceward.Config{Home: r.Home, Store: r.Store, Temporal: &client.Options{HostPort: r.Temporal}, Logger: slog.New(slog.DiscardHandler)})
}

func (r role) work(ctx context.Context) error {
	c, err := r.connect(ctx)
	if err != nil {
		return err
	}
	for i, name := range agents {
		refund, err := r.refundTool(i == 0)
		if err != nil {
			return err
		}
		w, err := c.StartWorker(ctx, &onceward.Agent{
			Name: name, Model: shop.Clerk, Approvers: []string{approver},
			Tools: []tools.Tool{refund, httptool.Tool{
				Name: "find_order", Effect: tools.ReadOnly, Input: arguments,
				Request: httptool.Request{Method: http.MethodGet, URL: r.Shop + "/orders/{order}"},
			}},
		}, onceward.WorkerOptions{Interceptors: []interceptor.WorkerInterceptor{&outerHooks{role: r}}})
		if err != nil {
			return err
		}
		defer w.Stop()
	}
	<-ctx.Done()
	return nil
}

var arguments = json.RawMessage(`{"type":"object","properties":{"order":{"type":"integer"},"cents":{"type":"integer"}}}`)

func (r role) refundTool(reconciled bool) (tools.Spec, error) {
	tool := httptool.Tool{
		Name: "refund", Effect: tools.Irreversible, Input: arguments,
		Request: httptool.Request{Method: http.MethodPost, URL: r.Shop + "/refunds?pid=" + strconv.Itoa(os.Getpid()) + "&order={order}"},
	}
	if reconciled {
		tool.Reconcile = &httptool.Reconcile{Settle: settle, Request: httptool.Request{URL: r.Shop + "/refunds/{$key}"}}
	}
	spec, err := tool.Spec()
	send := spec.Run
	spec.Run = func(ctx context.Context, call tools.Call) (tools.Result[json.RawMessage], error) {
		r.reach(afterClaim, call.Session)
		defer r.reach(beforeRecord, call.Session)
		return send(ctx, call)
	}
	return spec, err
}

// reach tells the harness where a session's write is. The harness may kill or stop
// this process before it answers.
func (r role) reach(at boundary, order string) {
	response, err := http.Get(fmt.Sprintf("%s/boundary?at=%d&pid=%d&order=%s", r.Shop, at, os.Getpid(), order))
	if err == nil {
		_ = response.Body.Close()
	}
}

// outerHooks marks the boundaries that lie outside the runtime's own activity.
type outerHooks struct {
	interceptor.WorkerInterceptorBase
	role
}

type hookedActivity struct {
	interceptor.ActivityInboundInterceptorBase
	role
}

func (h *outerHooks) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &hookedActivity{interceptor.ActivityInboundInterceptorBase{Next: next}, h.role}
}

func (h *hookedActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if attempt, ok := in.Args[0].(wire.Attempt); ok && attempt.Tool == "refund" && activity.GetInfo(ctx).ActivityType.Name == wire.RunTool {
		h.reach(beforeClaim, attempt.Session.ID)
		defer h.reach(afterRecord, attempt.Session.ID)
	}
	return h.Next.ExecuteActivity(ctx, in)
}
