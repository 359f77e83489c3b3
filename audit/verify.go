package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/store"
)

// Report is what Verify found in a sound export.
type Report struct {
	Header
	SealedBy string `json:"sealed_by"`
	Records  int    `json:"records"`
	// Requests and Decisions count the signatures that were checked.
	Requests  int `json:"signed_requests"`
	Decisions int `json:"signed_decisions"`
	// Unsigned counts the requests and accepted decisions that prove no identity.
	Unsigned int `json:"unsigned"`
	// Gateways names the keys that signed on other people's behalf.
	Gateways []string `json:"gateways,omitempty"`
	// Revoked names the people who signed with a key that has been revoked since.
	Revoked []string `json:"revoked,omitempty"`

	Proves       []string `json:"proves"`
	DoesNotProve []string `json:"does_not_prove"`
}

// Verify checks an export's chain and signatures against public keys that the
// caller trusts. It uses no store and no network.
func Verify(raw []byte, keys []approval.Key) (*Report, error) {
	e, err := parse(raw)
	if err != nil {
		return nil, err
	}
	if e.Encrypted != nil {
		return nil, errors.New("it is encrypted; decrypt it first")
	}
	v := verifier{keys: keys, interrupts: map[string]*store.Interrupt{}, gated: map[string]time.Time{}, approvals: map[string]approval.Decision{}}
	previous := ""
	for i, record := range e.Records {
		if previous = record.hash(previous); previous != record.Hash {
			return nil, fmt.Errorf("record %d (%s) does not match its hash: it was changed, or one before it was removed", i+1, record.Type)
		}
	}
	sealer, err := v.verify(approval.ForExport, e.Seal, sealClaims{e.Format, e.head()})
	if err != nil {
		return nil, fmt.Errorf("the seal does not hold: %w", err)
	}

	// Each kind of record is checked against the kinds before it.
	err = errors.Join(
		each(e, "session", v.header),
		each(e, "turn", v.turn),
		each(e, "interrupt", v.interrupt),
		each(e, "decision", v.decision),
		each(e, "call", v.call),
	)
	if err != nil {
		return nil, err
	}
	v.SealedBy, v.Records = sealer, len(e.Records)
	v.Proves = []string{
		fmt.Sprintf("No record has changed since %s sealed the export.", sealer),
		"Each signed request and decision was made with its signer's key, for exactly the message, arguments and preview shown.",
		"Each attempt at a gated write names accepted approvals of exactly its arguments.",
	}
	v.DoesNotProve = []string{
		fmt.Sprintf("That the record is complete, or that its results and times are true: they rest on the store, and on %s.", sealer),
		"That the downstream did what a tool or a person reported.",
		"That the approvers were enough for the policy of the day, or that a key was in its owner's hands.",
	}
	if len(v.Gateways) > 0 {
		v.DoesNotProve = append(v.DoesNotProve, fmt.Sprintf("That the people whom %s signed for were who it took them for.", strings.Join(v.Gateways, " and ")))
	}
	return &v.Report, nil
}

func each[T any](e Export, kind string, check func(*T) error) error {
	for i, record := range e.Records {
		if record.Type != kind {
			continue
		}
		data := new(T)
		err := json.Unmarshal(record.Data, data)
		if err == nil {
			err = check(data)
		}
		if err != nil {
			return fmt.Errorf("record %d (%s): %w", i+1, kind, err)
		}
	}
	return nil
}

type verifier struct {
	Report
	keys       []approval.Key
	session    *store.Session
	interrupts map[string]*store.Interrupt
	// gated holds when approval was first asked for each call.
	gated map[string]time.Time
	// approvals holds the accepted approvals, by their IDs.
	approvals map[string]approval.Decision
}

// verify returns a signer's name. A key that was revoked later still signed what
// it signed, so that is reported and not refused.
func (v *verifier) verify(purpose approval.Purpose, token string, claims any) (string, error) {
	key, err := approval.Keyring(func(id string) (approval.Key, bool) {
		at := slices.IndexFunc(v.keys, func(k approval.Key) bool { return k.ID == id })
		if at < 0 {
			return approval.Key{}, false
		}
		key := v.keys[at]
		if !key.RevokedAt.IsZero() && !slices.Contains(v.Revoked, key.Name) {
			v.Revoked = append(v.Revoked, key.Name)
		}
		key.RevokedAt = time.Time{}
		return key, true
	}).Verify(purpose, token, claims)
	return key.Name, err
}

// signedBy checks that the named person signed, or that the gateway via did for them.
func (v *verifier) signedBy(name, via string, speaksFor *approval.Person, purpose approval.Purpose, token string, claims any) error {
	if speaksFor != nil {
		if speaksFor.Name != name {
			return fmt.Errorf("it is said to be by %s, but is signed for %s", name, speaksFor.Name)
		}
		if name = via; !slices.Contains(v.Gateways, via) {
			v.Gateways = append(v.Gateways, via)
		}
	}
	signer, err := v.verify(purpose, token, claims)
	if err != nil {
		return fmt.Errorf("it is said to be by %s, but %w", name, err)
	}
	if !strings.EqualFold(signer, name) {
		return fmt.Errorf("it is said to be by %s, but is signed by %s", name, signer)
	}
	return nil
}

func (v *verifier) header(h *Header) error {
	v.session = &store.Session{Incarnation: h.Incarnation, Salt: h.Salt}
	// A report may be shown to people who may not read the export.
	h.Salt = ""
	v.Header = *h
	return nil
}

func (v *verifier) turn(t *Turn) error {
	// A sub-agent's turn has its requester from the session that delegated to it.
	if t.Requester == "" || t.Signature == "" {
		v.Unsigned++
		return nil
	}
	v.Requests++
	if t.Undo == nil && v.session.BlobID(jsonx.Must(t.Message)) != t.Content {
		return errors.New("the message is not the one that was signed")
	}
	return v.signedBy(t.Requester, t.Via, t.For, approval.ForRequest, t.Signature, ledger.RequestClaims(v.Tenant, v.session, &t.Turn))
}

func (v *verifier) interrupt(i *store.Interrupt) error {
	v.interrupts[i.ID] = i
	if _, seen := v.gated[i.Key]; !seen && i.Kind == approval.KindApproval {
		v.gated[i.Key] = i.CreatedAt
	}
	return nil
}

func (v *verifier) decision(r *store.Receipt) error {
	i := v.interrupts[r.Decision.Interrupt]
	if i == nil {
		return errors.New("its interrupt is not in the export")
	}
	if r.Accepted && r.Decision.Action == approval.ActionApprove {
		v.approvals[r.Decision.ID()] = r.Decision
	}
	if r.By == "" {
		v.Unsigned++
		return nil
	}
	v.Decisions++
	return v.signedBy(r.By, r.Via, r.Decision.For, approval.ForDecision, r.Decision.Signature, r.Decision.Claims(ledger.Subject(v.Tenant, v.session, i)))
}

func (v *verifier) call(c *Call) error {
	for _, attempt := range c.Attempts {
		// A policy that tightens can gate a call between two of its attempts.
		if asked, gated := v.gated[c.Key]; gated && asked.Before(attempt.StartedAt) && len(attempt.Approvals) == 0 {
			return errors.New("a gated write ran with no approval")
		}
		for _, id := range attempt.Approvals {
			d, ok := v.approvals[id]
			if !ok {
				return errors.New("it ran under an approval that is not in the export")
			}
			if i := v.interrupts[d.Interrupt]; i.Key != c.Key || i.Tool != c.Tool || !ledger.Covers(d, i, c.Arguments) {
				return errors.New("what ran is not what was approved")
			}
		}
	}
	return nil
}
