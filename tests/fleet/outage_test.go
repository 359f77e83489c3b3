package fleet

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/pgtest"
)

// outage keeps a worker from using its store.
type outage struct {
	begin, end func(worker *process)
	// cause is in the reason that the operator is given.
	cause string
	// readable says that a client can still read the store.
	readable bool
}

// fullDisk puts the home on a small file system of its own.
func fullDisk(s *site) outage {
	home := s.env["ONCEWARD_HOME"]
	require.NoError(s.t, os.Mkdir(home, 0o700))
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", home).CombinedOutput(); err != nil {
		s.t.Skipf("a tmpfs cannot be mounted here: %v: %s", err, out)
	}
	s.t.Cleanup(func() { assert.NoError(s.t, exec.Command("umount", "--lazy", home).Run()) })
	ballast := filepath.Join(home, "ballast")
	return outage{
		begin: func(*process) {
			require.ErrorContains(s.t, os.WriteFile(ballast, make([]byte, 24<<20), 0o600), "no space")
		},
		end:   func(*process) { require.NoError(s.t, os.Remove(ballast)) },
		cause: "disk is full", readable: true,
	}
}

// sizeLimit stands in for a full disk where none can be mounted.
func sizeLimit(s *site) outage {
	need(s.t, "prlimit")
	limit := func(bytes string) func(*process) {
		return func(p *process) { s.run(0, "prlimit", "--pid", fmt.Sprint(p.Process.Pid), "--fsize="+bytes+":") }
	}
	return outage{begin: limit("0"), end: limit("unlimited"), cause: "disk I/O error", readable: true}
}

func postgresDown(s *site) outage {
	postgres := pgtest.New(s.t)
	s.env["ONCEWARD_STORE"] = postgres.URL
	return outage{
		begin: func(*process) { require.NoError(s.t, postgres.Down()) },
		end:   func(*process) { require.NoError(s.t, postgres.Up()) },
		cause: "connection refused",
	}
}

func TestAnOutageOfTheStorePausesTheWork(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*site) outage{"full disk": fullDisk, "file size limit": sizeLimit, "PostgreSQL is down": postgresDown} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			o := prepare(s)
			s.connect()
			worker := s.worker()

			// In the middle of a read, the session pauses and says why.
			arrived, release := s.hold(http.MethodGet)
			s.send("s1", "refund 1042")
			arrived()
			summary, err := s.client.Summary(s.ctx, "s1")
			require.NoError(t, err)
			o.begin(worker)
			release()
			until(t, "Temporal shows the cause", func() bool { return strings.Contains(lastFailures(s.ctx, t, s.client, summary.WorkflowID), o.cause) })
			if o.readable {
				assert.Contains(t, ask[onceward.Session](s, 0, "show", "s1").Paused, o.cause)
			} else {
				assert.Contains(t, s.run(1, "starter", "show", "s1"), o.cause)
			}
			status, report := get(t, worker.ops+"/readyz")
			assert.Equal(t, http.StatusServiceUnavailable, status)
			assert.JSONEq(t, `{"store": "unavailable", "temporal": "ok", "worker": "ok"}`, report)
			o.end(worker)
			until(t, "the store is back", func() bool { return s.client.CheckStore(s.ctx) == nil })

			// In the middle of a write, the worker keeps the answer until it can record it.
			s.wait("s1", onceward.Waiting)
			arrived, release = s.hold(http.MethodPost)
			s.approve("s1")
			arrived()
			o.begin(worker)
			release()
			until(t, "the worker reports it", func() bool { return strings.Contains(worker.log(), "A result could not be stored yet.") })
			o.end(worker)
			until(t, "the store is back", func() bool { return s.client.CheckStore(s.ctx) == nil })

			done := s.wait("s1", onceward.Done)
			assert.Equal(t, "I refunded 50.00 for order 1042. The reference is re_1.", done.Text)
			assert.Empty(t, done.Calls[1].SettledBy, "the shop's own answer was kept")
			assert.Len(t, s.shop.Refunds(), 1)
			assert.Len(t, s.model.Requests(), 3)
		})
	}
}

func TestAFullDiskUnderTheEmbeddedTemporal(t *testing.T) {
	s := newSite(t)
	delete(s.env, "TEMPORAL_ADDRESS")
	disk := fullDisk(s)
	s.run(0, "starter", "keys", "new", "lead")
	id := ask[onceward.Session](s, 3, "run", "--agent", "agent.yaml", "--session", "s1", "refund 1042").Pending[0].ID
	approve := []string{"approve", id, "--key", "lead"}
	const cause = "cannot be written to: no space left on device"

	disk.begin(nil)
	assert.Contains(t, s.run(1, "starter", approve...), cause, "with nothing running")
	disk.end(nil)

	worker := s.worker()
	disk.begin(worker)
	assert.Contains(t, s.run(1, "starter", append(approve, "--timeout", "2s")...), cause, "with the server up")
	assert.Empty(t, s.shop.Refunds())
	disk.end(worker)

	// The disk fills again while the shop has the refund, so neither database can take its answer.
	arrived, release := s.hold(http.MethodPost)
	s.run(0, "starter", approve...)
	arrived()
	disk.begin(worker)
	release()
	until(t, "the worker reports it", func() bool { return strings.Contains(worker.log(), "A result could not be stored yet.") })
	disk.end(worker)

	done := ask[onceward.Session](s, 0, "wait", "s1")
	assert.Equal(t, "I refunded 50.00 for order 1042. The reference is re_1.", done.Text)
	assert.Len(t, s.shop.Refunds(), 1)
}

// lastFailures is what the Temporal UI shows for a workflow's pending activities.
func lastFailures(ctx context.Context, t *testing.T, c *onceward.Client, workflowID string) (text string) {
	described, err := c.Temporal().DescribeWorkflowExecution(ctx, workflowID, "")
	require.NoError(t, err)
	for _, activity := range described.GetPendingActivities() {
		text += activity.GetLastFailure().GetMessage()
	}
	return text
}
