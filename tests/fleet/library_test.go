package fleet

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/shop"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/telemetry"
)

// rolling returns a server that asks for continue-as-new every few steps.
func rolling(t *testing.T) *rig.Server {
	return rig.Shared(t, map[string]any{"limit.historyCount.suggestContinueAsNew": 20, "history.workflowIdReuseMinimalInterval": time.Duration(0)})
}

// delegate gives the rig's agent a sub-agent, clerk, that has its tools.
func delegate(r *rig.Rig) {
	r.Agent.Tools = append(r.Agent.Tools, onceward.SubAgent{Agent: &onceward.Agent{Name: "clerk", Model: shop.Clerk, Tools: r.Agent.Tools}})
}

var (
	lookUp   = scripted.Call("find_order", `{"order":1042}`)
	refund   = scripted.Call("refund", `{"order":1042,"cents":5000}`)
	handOver = scripted.Call("clerk", `{"task":"refund 1042"}`)
)

func TestATraceSpansRolloversAndSubAgents(t *testing.T) {
	t.Parallel()
	r := rolling(t).Rig(t, scripted.New(lookUp, lookUp, lookUp, handOver, scripted.Say("all done")))
	delegate(r)
	exporter := tracetest.NewInMemoryExporter()
	observer, err := telemetry.New(r.Ctx, r.Client, telemetry.Options{Exporter: exporter, Content: true})
	require.NoError(t, err)
	defer func() { assert.NoError(t, observer.Shutdown(r.Ctx)) }()
	r.Options = observer.Instrument(r.Agent, r.Options)
	turn := r.Accept(approval.Approve(r.Start().Run("go").Pending[0].ID)).Turn
	assert.NotEmpty(t, r.History()[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId())

	byName := map[string]tracetest.SpanStub{}
	until(t, "the turn's span is exported", func() bool {
		for _, span := range exporter.GetSpans() {
			byName[span.Name] = span
			require.Equal(t, telemetry.TraceID(store.Tenant(r.Ctx), r.Session, turn), span.SpanContext.TraceID(), span.Name)
		}
		return byName["invoke_agent "+r.Agent.Name].Name != ""
	})
	assert.Equal(t, byName["invoke_agent "+r.Agent.Name].SpanContext.SpanID(), byName["invoke_agent clerk"].Parent.SpanID())
	assert.Equal(t, byName["invoke_agent clerk"].SpanContext.SpanID(), byName["execute_tool refund"].Parent.SpanID())
	assert.Contains(t, fmt.Sprint(byName["execute_tool refund"].Attributes), `{"order":1042,"cents":5000}`)
	assert.Contains(t, fmt.Sprint(byName["chat scripted"].Attributes), `{"type":"text","content":"all done"}`)
}

func TestAToolIsRenamedWhileItsApprovalWaits(t *testing.T) {
	t.Parallel()
	r := rig.New(t, refund, sayOK).Start()
	id := r.Run("go").Pending[0].ID
	old, renamed := r.Refund(), r.Refund()
	old.Hidden, renamed.Name = true, "refund_order"
	r.Restart(old, renamed)
	assert.Equal(t, onceward.Done, r.Accept(approval.Approve(id)).Status)
	assert.Len(t, r.Shop.Refunds(), 1)
	offered := r.Model.Requests()[1].Tools
	require.Len(t, offered, 1)
	assert.Equal(t, renamed.Name, offered[0].Name)
}

func TestAProgramLinksOnlyWhatItImports(t *testing.T) {
	t.Parallel()
	heavy := map[string]string{
		"embedded": "go.temporal.io/server/", "telemetry": "github.com/prometheus/client_golang/", "models/openai": "github.com/openai/",
		"models/anthropic": "github.com/anthropics/", "models/gemini": "google.golang.org/genai", "tools/mcptool": "github.com/modelcontextprotocol/",
	}
	linked := func(packages ...string) string {
		list := exec.Command("go", append([]string{"list", "-deps"}, packages...)...)
		list.Dir = root
		out, err := list.Output()
		require.NoError(t, err)
		return string(out)
	}
	core := linked(".", "./approval", "./middleware", "./models/scripted", "./tools/httptool", "./tools/commandtool")
	for _, prefix := range []string{"go.opentelemetry.io/otel/sdk", "github.com/temporalio/ui-server/"} {
		assert.NotContains(t, core, prefix)
	}
	for own, prefix := range heavy {
		assert.NotContains(t, core, prefix)
		with := linked("./" + own)
		assert.Contains(t, with, prefix)
		for other, theirs := range heavy {
			// Temporal's server has metrics of its own.
			if other != own && [2]string{own, other} != [2]string{"embedded", "telemetry"} {
				assert.NotContains(t, with, theirs, own)
			}
		}
	}
}
