package fleet

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/modelserver"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/telemetry"
)

// collector takes OTLP over HTTP or gRPC.
type collector struct {
	collect.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans []*otlp.Span
	raw   []byte
}

func (c *collector) Export(_ context.Context, request *collect.ExportTraceServiceRequest) (*collect.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			c.spans = append(c.spans, scope.GetSpans()...)
		}
	}
	var err error
	c.raw, err = proto.MarshalOptions{}.MarshalAppend(c.raw, request)
	return &collect.ExportTraceServiceResponse{}, err
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request collect.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err != nil || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, &request) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = c.Export(r.Context(), &request)
}

// received returns the spans in order of their start, and all that came with them.
func (c *collector) received() (spans []*otlp.Span, raw string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(slices.Values(c.spans), func(a, b *otlp.Span) int {
		return int(int64(a.GetStartTimeUnixNano()) - int64(b.GetStartTimeUnixNano()))
	}), string(c.raw)
}

// collector points the site's next workers at a new collector on loopback.
func (s *site) collector(protocol string) *collector {
	c := new(collector)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	if protocol == "grpc" {
		server := grpc.NewServer()
		collect.RegisterTraceServiceServer(server, c)
		go server.Serve(listener) //nolint:errcheck // It ends with Stop.
		s.t.Cleanup(server.Stop)
	} else {
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: c}}
		server.Start()
		s.t.Cleanup(server.Close)
	}
	s.env["OTEL_EXPORTER_OTLP_ENDPOINT"], s.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "http://"+listener.Addr().String(), protocol
	s.env["OTEL_BSP_SCHEDULE_DELAY"] = "20"
	return c
}

func attribute(span *otlp.Span, key string) string {
	for _, kv := range span.GetAttributes() {
		if kv.GetKey() == key {
			return kv.GetValue().GetStringValue()
		}
	}
	return ""
}

func TestOneTraceCoversATurnAcrossAKilledWorker(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			s := newSite(t)
			traces := s.collector(protocol)
			s.connect()
			first := s.worker()
			s.send("s1", "refund 1042")
			s.wait("s1", onceward.Waiting)
			until(t, "the first worker's spans are exported", func() bool { spans, _ := traces.received(); return len(spans) == 3 })
			first.stop(os.Kill)

			second := s.worker()
			s.approve("s1")
			turn := s.wait("s1", onceward.Done).Turn
			s.send("s1", "thanks")
			s.wait("s1", onceward.Done)
			second.stop(os.Interrupt)

			spans, raw := traces.received()
			var names []string
			for _, span := range spans {
				names = append(names, span.GetName())
				assert.Equal(t, "s1", attribute(span, "gen_ai.conversation.id"))
			}
			invoke, chat := "invoke_agent "+s.agent, "chat scripted"
			require.Equal(t, []string{invoke, chat, "execute_tool find_order", chat, "execute_tool refund", chat, invoke, chat}, names)
			id, top := telemetry.TraceID(store.DefaultTenant, "s1", turn), spans[0]
			assert.Equal(t, id[:], top.GetTraceId())
			assert.Empty(t, top.GetParentSpanId())
			assert.Len(t, top.GetEvents(), 2)
			for _, span := range spans[1:6] {
				assert.Equal(t, [][]byte{id[:], top.GetSpanId()}, [][]byte{span.GetTraceId(), span.GetParentSpanId()})
			}
			assert.NotEqual(t, id[:], spans[6].GetTraceId(), "the next turn has its own trace")
			assert.Equal(t, "openai-compatible", attribute(spans[1], "gen_ai.provider.name"))
			assert.NotContains(t, raw, "kettle")
		})
	}
}

func TestTheSamplerDecidesForAWholeTurn(t *testing.T) {
	s := newSite(t)
	traces := s.collector("grpc")
	s.env["OTEL_TRACES_SAMPLER"], s.env["OTEL_TRACES_SAMPLER_ARG"] = "parentbased_traceidratio", "0.5"
	s.connect()
	worker := s.worker()
	const turns = 12
	for i := range turns {
		// Fixed IDs give fixed traces, of which the sampler takes some.
		_, err := s.client.Run(s.ctx, onceward.Message{Agent: s.agent, Session: "s1", RequestID: fmt.Sprint(i), Text: "hello"})
		require.NoError(t, err)
	}
	worker.stop(os.Interrupt)
	spans, _ := traces.received()
	sizes := map[string]int{}
	for _, span := range spans {
		sizes[string(span.GetTraceId())]++
	}
	assert.True(t, 0 < len(sizes) && len(sizes) < turns, "%d traces", len(sizes))
	assert.Len(t, spans, 2*len(sizes))
}

func TestMetricsShowWhatWaitsAndWhatItCost(t *testing.T) {
	s := newSite(t)
	s.edit("      settle: 10s\n", "")
	s.model.Intercept(func(n int, w http.ResponseWriter, _ *http.Request) bool {
		if n == 1 {
			modelserver.Fail(w, http.StatusServiceUnavailable, "busy", "try later")
		}
		return n == 1
	})
	var posts atomic.Int64
	s.shop.Intercept(func(w http.ResponseWriter, r *http.Request, shop http.Handler) {
		if r.Method == http.MethodPost && posts.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		shop.ServeHTTP(w, r)
	})
	s.connect()
	worker := s.worker()
	s.send("lost", "refund 1042")
	s.approve("lost")
	s.wait("lost", onceward.Waiting)
	s.send("asks", "refund 1043")
	s.wait("asks", onceward.Waiting)

	_, metrics := get(t, worker.ops+"/metrics")
	for _, series := range []string{
		`onceward_waiting{agent="%s",kind="approval"} 1\n`,
		`onceward_waiting{agent="%s",kind="unknown_outcome"} 1\n`,
		`onceward_waiting{agent="%s",kind="question"} 0\n`,
		`onceward_waiting_oldest_seconds{agent="%s",kind="unknown_outcome"} [0.]*[1-9]`,
		`onceward_retries_total{activity="CallModel",agent="%s"} 1\n`,
		`onceward_model_call_seconds_count{agent="%s",outcome="transient"} 1\n`,
		`onceward_tool_attempt_seconds_count{agent="%s",outcome="ambiguous",tool="refund"} 1\n`,
		`onceward_tokens_total{agent="%s",type="output"} [1-9]`,
	} {
		assert.Regexp(t, fmt.Sprintf(series, s.agent), metrics)
	}

	// Retention takes neither of those two, however old they are.
	s.send("idle", "hello")
	s.wait("idle", onceward.Done)
	_, err := s.client.Cancel(s.ctx, "lost")
	require.NoError(t, err)
	until(t, "the turn is cancelled", func() bool {
		lost, err := s.client.Summary(s.ctx, "lost")
		return err == nil && lost.Status == onceward.Cancelled
	})
	soon := time.Nanosecond.String()
	assert.Equal(t, onceward.Pruned{}, ask[onceward.Pruned](s, 0, "prune", "--idle-for", "90d"))
	assert.Equal(t, onceward.Pruned{Deleted: 1, Kept: 2}, ask[onceward.Pruned](s, 0, "prune", "--idle-for", soon, "--dry-run"))
	assert.Equal(t, onceward.Pruned{Deleted: 1, Kept: 2}, ask[onceward.Pruned](s, 0, "prune", "--idle-for", soon))
	assert.Len(t, ask[[]onceward.Summary](s, 0, "list"), 2)
	for _, age := range []string{"0", "0d", "-1h", "soon"} {
		assert.Contains(t, s.run(2, "starter", "prune", "--idle-for", age), "such as 90d")
	}
}

func TestADrainingWorkerIsAliveAndNotReady(t *testing.T) {
	s := newSite(t)
	s.connect()
	worker := s.worker()
	status, _ := get(t, worker.ops+"/readyz")
	assert.Equal(t, http.StatusOK, status)
	status, _ = get(t, worker.ops+"/codec/login")
	assert.Equal(t, http.StatusNotFound, status, "there is no codec without a secret")

	arrived, release := s.hold(http.MethodPost)
	s.send("s1", "refund 1042")
	s.approve("s1")
	arrived()
	require.NoError(t, worker.Process.Signal(os.Interrupt))
	until(t, "the worker is not ready", func() bool { status, _ := get(t, worker.ops+"/readyz"); return status == http.StatusServiceUnavailable })
	status, _ = get(t, worker.ops+"/healthz")
	assert.Equal(t, http.StatusOK, status)
	release()
	assert.NoError(t, worker.Wait())
}
