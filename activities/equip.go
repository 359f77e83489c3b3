package activities

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// equip gives a run's call its workspace and a way to report progress. Finish takes
// what the tool returned, and gives the outcome with the workspace's changes.
func (a *Activities) equip(ctx context.Context, r *run) (finish func(tools.Result[json.RawMessage], error) ledger.Outcome) {
	ctx = context.WithoutCancel(ctx)
	progress := newBatcher(func(reports []string) {
		_, _ = a.advance(ctx, r.Attempt, func(b *ledger.Book, c *store.Call) { b.Report(c, reports[len(reports)-1]) }) // Progress may be lost.
	})
	r.call.Workspace, r.call.OnProgress = tools.NewWorkspace(&workspaceSource{ctx: ctx, a: a, r: r}), progress.add

	return func(result tools.Result[json.RawMessage], err error) ledger.Outcome {
		progress.close()
		outcome := vet(r.tool, result, err)
		if outcome.Err == nil && outcome.Question == nil {
			outcome.Changes = r.call.Workspace.Changes()
		}
		return outcome
	}
}

// workspaceSource reads the store only if the tool asks.
type workspaceSource struct {
	ctx context.Context
	a   *Activities
	r   *run
}

func (w *workspaceSource) read(use func(*store.Tx, ledger.View)) error {
	return w.a.view(w.ctx, w.r.Session, func(b *ledger.Book) { use(b.Tx, ledger.Workspace(b.Tx, w.r.session, w.r.record.Stage)) })
}

func (w *workspaceSource) State() (state json.RawMessage, err error) {
	err = w.read(func(_ *store.Tx, v ledger.View) { state = v.State })
	return state, err
}

func (w *workspaceSource) Artifact(name string, version int) (message.Media, error) {
	var media *message.Media
	if err := w.read(func(tx *store.Tx, v ledger.View) { media = v.Media(tx, w.r.session, name, version) }); err != nil {
		return message.Media{}, err
	}
	if media == nil {
		return message.Media{}, fmt.Errorf("%w: %s", tools.ErrNoArtifact, name)
	}
	return *media, nil
}
