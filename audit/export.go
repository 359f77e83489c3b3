// Package audit defines a session's audit record, and checks one offline.
package audit

import (
	"encoding/json"
	"fmt"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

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
	Records []Record `json:"records,omitempty"`
	// Seal is a JWS of the last record's hash.
	Seal string `json:"seal,omitempty"`
	// Encrypted stands in for Records and Seal if the store is encrypted. See [Decrypt].
	Encrypted []byte `json:"encrypted,omitempty"`
}

func parse(raw []byte) (e Export, err error) {
	if err := jsonv2.Unmarshal(raw, &e, jsonv2.RejectUnknownMembers(true)); err != nil {
		return e, fmt.Errorf("it is not an export: %w", err)
	}
	readable := e.Encrypted == nil && len(e.Records) > 0 && e.Records[0].Type == "session"
	encrypted := e.Encrypted != nil && e.Records == nil && e.Seal == ""
	if e.Format != Format || !readable && !encrypted {
		return e, fmt.Errorf("it is not an export of format %d", Format)
	}
	return e, nil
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
	Tenant      string `json:"tenant"`
	Session     string `json:"session"`
	Agent       string `json:"agent"`
	Incarnation string `json:"incarnation"`
	// Salt is the session's: see store.Session.
	Salt       string    `json:"salt,omitempty"`
	ExportedAt time.Time `json:"exported_at"`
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
