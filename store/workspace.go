package store

import (
	"encoding/json"

	"github.com/onceward/onceward/message"
)

// Workspace is a session's state and artifacts at one point of its transcript.
type Workspace struct {
	State json.RawMessage `json:"state,omitempty"`
	// Artifacts holds the latest version of each.
	Artifacts map[string]Artifact `json:"artifacts,omitempty"`
}

// Artifact describes one version of a named file.
type Artifact struct {
	Name    string `json:"name"`
	Version int    `json:"version"`
	Type    string `json:"type"`
	Size    int    `json:"size"`
	// Call is the key of the call that saved it.
	Call string `json:"call"`
	// Content is the blob of its message.Media, and Previous that of the Artifact before.
	Content  string `json:"content"`
	Previous string `json:"previous,omitempty"`
}

// Changes is what one call changed in a workspace.
type Changes struct {
	// State is a JSON merge patch.
	State json.RawMessage `json:"state,omitempty"`
	// Artifacts have no Version or Previous until they are applied.
	Artifacts []Artifact `json:"artifacts,omitempty"`
}

// Media returns a version of an artifact, or with version zero its latest. It is nil
// if there is no such version.
func (tx *Tx) Media(s *Session, latest Artifact, version int) *message.Media {
	a := &latest
	for a != nil && version != 0 && a.Version > version {
		a = Blob[Artifact](tx, s, a.Previous)
	}
	if a == nil || version != 0 && a.Version != version {
		return nil
	}
	return Blob[message.Media](tx, s, a.Content)
}
