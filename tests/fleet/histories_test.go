package fleet

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/tools"
	"github.com/onceward/onceward/workflows"
)

var record = flag.String("record", "", "with -run Record, write the histories and the home of this `version` to testdata")

// waitingState is a way to bring a session to a wait.
type waitingState struct {
	script []scripted.Step
	// write, if it is set, is what the agent's only tool does: an ungated irreversible refund.
	write func() (tools.Result[string], error)
	rolls bool
	reach func(*rig.Rig)
}

func asks(kind approval.Kind) func(*rig.Rig) {
	return func(r *rig.Rig) { r.Only(r.Start().Run("go"), kind) }
}

func fails(err error) func() (tools.Result[string], error) {
	return func() (tools.Result[string], error) { return tools.Result[string]{}, err }
}

var (
	errLost = errors.New("the answer was lost")
	sayOK   = scripted.Say("ok")
)

var waitingStates = map[string]waitingState{
	"idle": {script: []scripted.Step{lookUp, lookUp, refund, sayOK}, reach: func(r *rig.Rig) {
		r.Accept(approval.Approve(r.Start().Run("go").Pending[0].ID))
	}},
	"approval": {script: []scripted.Step{lookUp, refund}, reach: asks(approval.KindApproval)},
	"partial-quorum": {script: []scripted.Step{refund}, reach: func(r *rig.Rig) {
		tool := r.Refund()
		tool.Approval = approval.Policy{Approvers: []string{"first", "second"}, Quorum: 2}
		id := r.Start(tool).Run("go").Pending[0].ID
		require.True(r.T, r.DecideAs(r.Person("first"), approval.Approve(id)).Accepted)
		r.Only(r.Wait(), approval.KindApproval)
	}},
	"question": {script: []scripted.Step{refund}, reach: asks(approval.KindQuestion), write: func() (tools.Result[string], error) {
		return tools.Ask[string](tools.Question{Prompt: "To which card?", Untouched: true}), nil
	}},
	"unknown-outcome": {script: []scripted.Step{refund}, write: fails(errLost), reach: asks(approval.KindUnknownOutcome)},
	"tool-backoff": {
		script: []scripted.Step{refund}, write: fails(&tools.Error{Certainty: tools.Unsent, RetryAfter: time.Minute, Err: errors.New("refused")}),
		reach: func(r *rig.Rig) {
			r.Start().Send("go")
			r.Until(func(*onceward.Session) bool {
				return slices.ContainsFunc(r.History(), func(e *history.HistoryEvent) bool { return e.GetTimerStartedEventAttributes() != nil })
			})
		},
	},
	"model-backoff": {
		reach: func(r *rig.Rig) {
			r.Agent.Model = models.Func(func(context.Context, models.Request) (models.Reply, error) {
				return models.Reply{}, &models.Error{Failure: models.Transient, RetryAfter: time.Minute, Err: errors.New("busy")}
			})
			r.Start().Send("go")
			r.Until(func(s *onceward.Session) bool { return s.Retry != nil })
		},
	},
	"sub-agent": {script: []scripted.Step{handOver}, reach: func(r *rig.Rig) {
		delegate(r)
		asks(approval.KindApproval)(r)
	}},
	"sub-agent-child": {script: []scripted.Step{handOver}, reach: func(r *rig.Rig) {
		delegate(r)
		r.Session = r.Only(r.Start().Run("go"), approval.KindApproval).Session
	}},
	"closing": {script: []scripted.Step{refund}, write: fails(errLost), reach: func(r *rig.Rig) {
		asks(approval.KindUnknownOutcome)(r)
		r.Follow(r.Client.CloseSession(r.Ctx, r.Session))
		r.Until(func(*onceward.Session) bool { return len(r.Scheduled(wire.CloseSession)) > 0 })
		r.Only(r.Wait(), approval.KindUnknownOutcome)
	}},
	"rollover": {script: []scripted.Step{lookUp, lookUp, lookUp, refund}, rolls: true, reach: func(r *rig.Rig) {
		asks(approval.KindApproval)(r)
		require.NotEmpty(r.T, r.History()[0].GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId())
	}},
}

// machineNames matches what a history says of the machine that it was made on.
var machineNames = regexp.MustCompile(`("identity":\s*|"name":\s*)"[^"]*[@:][^"]*"`)

func (w waitingState) history(t *testing.T) []byte {
	server := rig.Shared(t, nil)
	if w.rolls {
		server = rolling(t)
	}
	r := server.Rig(t, scripted.New(w.script...))
	if w.write != nil {
		type arguments struct {
			Order int `json:"order"`
			Cents int `json:"cents"`
		}
		write := func(context.Context, tools.Call, arguments) (tools.Result[string], error) { return w.write() }
		r.Agent.Tools = []tools.Tool{tools.New("refund", "", tools.Irreversible, write).WithApproval(approval.Policy{When: approval.Never()})}
	}
	w.reach(r)
	until(t, "the workflow has no task in hand", func() bool {
		described, err := r.Client.Temporal().DescribeWorkflowExecution(r.Ctx, r.WorkflowID(), "")
		return err == nil && described.GetPendingWorkflowTask() == nil
	})
	encoded, err := temporalproto.CustomJSONMarshalOptions{Indent: " "}.Marshal(&history.History{Events: r.History()})
	require.NoError(t, err)
	return machineNames.ReplaceAll(encoded, []byte(`$1"recorded"`))
}

func replay(encoded []byte, session any) error {
	h, err := client.HistoryFromJSON(bytes.NewReader(encoded), client.HistoryJSONOptions{})
	if err != nil {
		return err
	}
	replayer := worker.NewWorkflowReplayer()
	replayer.RegisterWorkflowWithOptions(session, workflow.RegisterOptions{Name: wire.Workflow})
	return replayer.ReplayWorkflowHistory(log.NewStructuredLogger(rig.Logger()), h)
}

func TestRecordHistories(t *testing.T) {
	if *record == "" {
		t.Skip("it writes fixtures, and runs only with -record")
	}
	files := fstest.MapFS{}
	for name, state := range waitingStates {
		t.Run(name, func(t *testing.T) { files[name+".json"] = &fstest.MapFile{Data: state.history(t), Mode: 0o600} })
	}
	save(t, "histories.zip", files)
}

// save writes a fixture, unless it names this machine or one of its folders.
func save(t *testing.T, name string, files fstest.MapFS) {
	require.False(t, t.Failed())
	host, err := os.Hostname()
	require.NoError(t, err)
	checkout, err := filepath.Abs(root)
	require.NoError(t, err)
	for path, file := range files {
		for _, local := range []string{"@" + host, host + ":", checkout, os.TempDir() + "/"} {
			require.False(t, bytes.Contains(file.Data, []byte(local)), "%s holds %q", path, local)
		}
	}
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	require.NoError(t, errors.Join(w.AddFS(files), w.Close()))
	dir := filepath.Join("testdata", *record)
	require.NoError(t, errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, name), archive.Bytes(), 0o644)))
}

// eachRecording runs a subtest on the named fixture of every recorded version.
func eachRecording(t *testing.T, name string, test func(*testing.T, fs.FS)) {
	t.Parallel()
	paths, err := filepath.Glob(filepath.Join("testdata", "*", name))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			archive := read(t, path)
			files, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
			require.NoError(t, err)
			test(t, files)
		})
	}
}

func TestRecordedHistoriesReplay(t *testing.T) {
	changed := func(ctx workflow.Context, state wire.State) error {
		_ = workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Second), "Added", nil)
		return workflows.Session(ctx, state)
	}
	eachRecording(t, "histories.zip", func(t *testing.T, files fs.FS) {
		names, err := fs.Glob(files, "*.json")
		require.NoError(t, err)
		require.NotEmpty(t, names)
		for _, name := range names {
			encoded, err := fs.ReadFile(files, name)
			require.NoError(t, err)
			assert.NoError(t, replay(encoded, workflows.Session), "%s no longer replays; see docs/upgrades.md", name)
			assert.Error(t, replay(encoded, changed), "%s would not catch a change", name)
		}
	})
}
