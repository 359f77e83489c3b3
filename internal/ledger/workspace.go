package ledger

import (
	"encoding/json"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/tools"
)

// A call's changes are kept with its result, and enter the session's workspace when
// the result enters the transcript. So they merge in call order, and a branch or a
// fork has the workspace of its own transcript.

// keepChanges stores the changes of a call that is being settled.
func (b *Book) keepChanges(c *store.Call, made tools.Changes) {
	if made.State == nil && len(made.Artifacts) == 0 {
		return
	}
	changes := store.Changes{State: made.State}
	if made.State != nil {
		b.emit(c, store.Event{Kind: store.EventState, Data: made.State})
	}
	for _, media := range made.Artifacts {
		changes.Artifacts = append(changes.Artifacts, store.Artifact{
			Name: media.Name, Type: media.Type, Size: len(media.Data), Call: c.Key, Content: b.Tx.PutBlob(b.Session, media),
		})
		b.emit(c, store.Event{Kind: store.EventArtifact, Text: media.Name})
	}
	c.Changes = b.Tx.PutBlob(b.Session, changes)
	c.Untold = c.Untold || c.Entry != b.Session.Head
}

// commitChanges applies a call's changes to the session's workspace.
func (b *Book) commitChanges(c *store.Call) {
	if c.Changes == "" || c.Abandoned {
		return
	}
	w := committed(b.Tx, b.Session)
	apply(b.Tx, b.Session, &w, c, func(previous store.Artifact) string { return b.Tx.PutBlob(b.Session, previous) })
	b.Session.Workspace = b.Tx.PutBlob(b.Session, w)
}

func committed(tx *store.Tx, s *store.Session) store.Workspace {
	w := store.Workspace{State: json.RawMessage("{}")}
	if s.Workspace != "" {
		if stored := store.Blob[store.Workspace](tx, s, s.Workspace); stored != nil {
			w = *stored
		}
	}
	if w.Artifacts == nil {
		w.Artifacts = map[string]store.Artifact{}
	}
	return w
}

// apply changes w. It gives each artifact that it replaces to keep, for its ID.
func apply(tx *store.Tx, s *store.Session, w *store.Workspace, c *store.Call, keep func(store.Artifact) string) {
	changes := store.Blob[store.Changes](tx, s, c.Changes)
	if changes == nil {
		return
	}
	if changes.State != nil {
		if merged, err := jsonpatch.MergePatch(w.State, changes.State); err == nil { // Both are objects.
			w.State = merged
		}
	}
	for _, a := range changes.Artifacts {
		previous, replaces := w.Artifacts[a.Name]
		if a.Version = previous.Version + 1; replaces {
			a.Previous = keep(previous)
		}
		w.Artifacts[a.Name] = a
	}
}

// View is a workspace with the changes that are not committed yet.
type View struct {
	store.Workspace
	// replaced holds the versions that are in no blob yet.
	replaced map[string]store.Artifact
}

// Workspace returns the session's workspace, with the changes of the open step's
// finished calls from the stages before the given one.
func Workspace(tx *store.Tx, s *store.Session, stage int) View {
	v := View{Workspace: committed(tx, s), replaced: map[string]store.Artifact{}}
	head := tx.Entry(s, s.Head)
	if head == nil {
		return v
	}
	for _, call := range head.Message.Calls() {
		if c := tx.Call(call.Key); c != nil && c.Changes != "" && c.Stage < stage {
			apply(tx, s, &v.Workspace, c, func(previous store.Artifact) string {
				id := jsonx.Digest(previous)
				v.replaced[id] = previous
				return id
			})
		}
	}
	return v
}

// Media returns a version of an artifact, or with version zero its latest, or nil.
func (v View) Media(tx *store.Tx, s *store.Session, name string, version int) *message.Media {
	a, ok := v.Artifacts[name]
	for previous, loose := v.replaced[a.Previous]; loose && version != 0 && a.Version > version; previous, loose = v.replaced[a.Previous] {
		a = previous
	}
	if !ok {
		return nil
	}
	return tx.Media(s, a, version)
}
