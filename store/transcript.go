package store

import (
	"database/sql"
	"fmt"
	"iter"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
)

// BlobID is the hash by which the session finds a blob with this JSON.
func (s *Session) BlobID(plain []byte) string { return jsonx.Hash([]byte(s.Salt), plain) }

// PutBlob stores a value as JSON, and returns its BlobID.
func (tx *Tx) PutBlob(s *Session, value any) string {
	plain := tx.marshal(value)
	id := s.BlobID(plain)
	tx.exec(`INSERT INTO blobs (tenant, family, id, owner, doc) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (tenant, family, id) DO UPDATE SET owner = excluded.owner WHERE blobs.owner <> excluded.owner`, s.Family, id, s.ID, tx.store.keys.Seal(plain))
	return id
}

// Blob returns a value that PutBlob stored, or nil.
func Blob[T any](tx *Tx, s *Session, id string) *T {
	if id == "" {
		return nil
	}
	return one[T](tx, `SELECT doc FROM blobs WHERE tenant = $1 AND family = $2 AND id = $3`, s.Family, id)
}

// Entry is one link of a transcript. Its ID is the hash of its parent's ID and
// its blobs' IDs, so an append is idempotent and a reset makes a branch.
type Entry struct {
	ID      string
	Parent  string
	Content string
	// Workspace is the blob of the session's state and artifacts as of the entry.
	Workspace string
	Message   message.Message
}

// Append adds the message in the blob content to the transcript, and moves
// s.Head to it. The caller saves s.
func (tx *Tx) Append(s *Session, content string) {
	id := jsonx.Hash([]byte(s.Head + "/" + content + "/" + s.Workspace))
	tx.exec(`INSERT INTO entries (tenant, family, id, parent, content, workspace) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`,
		s.Family, id, s.Head, content, s.Workspace)
	s.Head = id
}

// Entry returns one entry, or nil.
func (tx *Tx) Entry(s *Session, id string) *Entry {
	var entry *Entry
	var e Entry
	var doc sql.RawBytes
	tx.each([]any{&e.Parent, &e.Content, &e.Workspace, &doc}, func() {
		e.ID, entry = id, &e
		tx.decode(doc, &e.Message)
	}, `SELECT e.parent, e.content, e.workspace, b.doc FROM entries e
		JOIN blobs b ON b.tenant = e.tenant AND b.family = e.family AND b.id = e.content
		WHERE e.tenant = $1 AND e.family = $2 AND e.id = $3`, s.Family, id)
	return entry
}

// Walk yields the entries from head back to the start of the transcript.
func (tx *Tx) Walk(s *Session, head string) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for id := head; id != ""; {
			entry := tx.Entry(s, id)
			if entry == nil {
				tx.fail(fmt.Errorf("session %s has no transcript entry %s", s.ID, id))
				return
			}
			if !yield(entry) {
				return
			}
			id = entry.Parent
		}
	}
}
