// Package audit defines a session's audit record, and checks one offline.
package audit

import (
	"encoding/json"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// Format is the version of Export's layout.
const Format = 1

// Export is a session's audit record: a hash chain, sealed by whoever exported it.
type Export struct {
	Format  int      `json:"format"`
	Records []Record `json:"records"`
	// Seal is a JWS of the last record's hash.
	Seal string `json:"seal"`
}

// Record is one link of the chain.
type Record struct {
	// Type says what Data is: a "session" (Header), a "turn" (Turn), a "call"
	// (Call), an "interrupt" (store.Interrupt) or a "decision" (store.Receipt).
	Type string          `json:"type"`
	Data json.RawMessage `json:"data"`
	// Hash is the SHA-256 of the JSON array [previous hash, type, data].
	Hash string `json:"hash"`
}

// Header is the first record.
type Header struct {
	Tenant      string    `json:"tenant"`
	Session     string    `json:"session"`
	Agent       string    `json:"agent"`
	Incarnation string    `json:"incarnation"`
	ExportedAt  time.Time `json:"exported_at"`
}

// Turn is who asked for what, and what the model answered.
type Turn struct {
	store.Turn
	Message *message.Message `json:"message,omitempty"`
	Reply   *message.Message `json:"reply,omitempty"`
}

// Call is what was proposed, what ran and what came of it.
type Call struct {
	store.Call
	Outcome message.Result `json:"outcome"`
}

type sealClaims struct {
	Format int    `json:"format"`
	Head   string `json:"head"`
}

// Add appends a record.
func (e *Export) Add(kind string, data any) {
	record := Record{Type: kind, Data: jsonx.Must(data)}
	record.Hash = record.hash(e.head())
	e.Format, e.Records = Format, append(e.Records, record)
}

// Sign seals the records so far.
func (e *Export) Sign(signer *approval.Signer) (err error) {
	e.Seal, err = signer.Sign(approval.ForExport, sealClaims{e.Format, e.head()})
	return err
}

func (e *Export) head() string {
	if len(e.Records) == 0 {
		return ""
	}
	return e.Records[len(e.Records)-1].Hash
}

func (r Record) hash(previous string) string { return jsonx.Digest([]any{previous, r.Type, r.Data}) }
