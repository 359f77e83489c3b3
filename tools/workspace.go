package tools

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
)

// MaxState is the size of a session's state, as JSON.
const MaxState = 1 << 20

// ErrNoArtifact means that a workspace has no such artifact, or no such version.
var ErrNoArtifact = errors.New("no such artifact")

// Workspace is one attempt's view of a session's state and artifacts: context for the
// conversation, and never the truth about an order or a document.
//
// Changes are committed with the tool's response, so an attempt that fails or asks a
// question leaves none. Parallel calls do not see each other's. They are merged in
// call order, field by field; where two change one field or list, the later wins.
type Workspace struct {
	source WorkspaceSource

	mu        sync.Mutex
	base      json.RawMessage
	state     map[string]json.RawMessage
	artifacts []message.Media
}

// WorkspaceSource is where a Workspace reads from.
type WorkspaceSource interface {
	// State returns a JSON object.
	State() (json.RawMessage, error)
	// Artifact takes version zero for the latest.
	Artifact(name string, version int) (message.Media, error)
}

// NewWorkspace returns a workspace with no changes. The runtime calls it.
func NewWorkspace(source WorkspaceSource) *Workspace { return &Workspace{source: source} }

// State names a typed value in a session's state.
type State[T any] string

// Get returns the value, or the zero T if there is none.
func (s State[T]) Get(call Call) (value T, err error) {
	err = call.Workspace.withState(func(state map[string]json.RawMessage) error {
		if raw, ok := state[string(s)]; ok {
			return jsonx.Unmarshal(raw, &value)
		}
		return nil
	})
	return value, err
}

// Set replaces the value.
func (s State[T]) Set(call Call, value T) error {
	raw, err := jsonx.Marshal(value)
	if err != nil {
		return err
	}
	return call.Workspace.withState(func(state map[string]json.RawMessage) error {
		size := len(raw)
		for name, other := range state {
			if name != string(s) {
				size += len(name) + len(other)
			}
		}
		if size > MaxState {
			return fmt.Errorf("the session's state would have %d bytes, and the limit is %d; save an artifact instead", size, MaxState)
		}
		state[string(s)] = raw
		return nil
	})
}

// Update is Get, change and Set.
func (s State[T]) Update(call Call, change func(*T)) error {
	value, err := s.Get(call)
	if err != nil {
		return err
	}
	change(&value)
	return s.Set(call, value)
}

var errNoWorkspace = errors.New("only a tool's own function has the workspace")

func (w *Workspace) withState(use func(map[string]json.RawMessage) error) (err error) {
	if w == nil {
		return errNoWorkspace
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state == nil {
		if w.base, err = w.source.State(); err != nil {
			return err
		}
		if err := json.Unmarshal(w.base, &w.state); err != nil {
			return err
		}
	}
	return use(w.state)
}

var artifactName = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_. -]{0,127}$`)

// Save makes data the next version of the named artifact.
func (w *Workspace) Save(name, mediaType string, data []byte) error {
	media := message.Media{Name: name, Type: mediaType, Data: slices.Clone(data)}
	switch {
	case w == nil:
		return errNoWorkspace
	case !artifactName.MatchString(name):
		return fmt.Errorf("%q is not an artifact name: use at most 128 letters, digits, spaces and _ . -", name)
	case len(data) > MaxResult:
		return fmt.Errorf("the artifact has %d bytes, and the limit is %d", len(data), MaxResult)
	}
	if err := media.Check(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.artifacts = append(slices.DeleteFunc(w.artifacts, func(m message.Media) bool { return m.Name == name }), media)
	return nil
}

// Load returns a version of an artifact, counted from one, or with zero its latest.
func (w *Workspace) Load(name string, version int) (message.Media, error) {
	if w == nil {
		return message.Media{}, errNoWorkspace
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if at := slices.IndexFunc(w.artifacts, func(m message.Media) bool { return m.Name == name }); at >= 0 && version == 0 {
		return w.artifacts[at], nil
	}
	return w.source.Artifact(name, version)
}

// Changes is what an attempt changed in its Workspace.
type Changes struct {
	// State is a JSON merge patch, or nil.
	State     json.RawMessage
	Artifacts []message.Media
}

// Changes returns the changes so far. The runtime calls it.
func (w *Workspace) Changes() Changes {
	w.mu.Lock()
	defer w.mu.Unlock()
	changes := Changes{Artifacts: slices.Clone(w.artifacts)}
	if w.state != nil {
		if patch, err := jsonpatch.CreateMergePatch(w.base, jsonx.Must(w.state)); err == nil && string(patch) != "{}" { // Both are objects.
			changes.State = patch
		}
	}
	return changes
}
