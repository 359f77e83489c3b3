package onceward

import (
	"context"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/ledger"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/store"
)

// Receipt is the verdict on a decision.
type Receipt = store.Receipt

// Interrupt returns an interrupt, open or not.
func (c *Client) Interrupt(ctx context.Context, id string) (*Interrupt, error) {
	i, _, err := c.interrupt(ctx, id)
	return i, err
}

func (c *Client) interrupt(ctx context.Context, id string) (i *Interrupt, s *store.Session, err error) {
	err = c.store.View(ctx, "", func(tx *store.Tx) error {
		if i = tx.Interrupt(id); i != nil {
			tx.In(i.Session, func() { s = tx.Session() })
		}
		if s == nil {
			return errorf(ErrNotFound, "there is no interrupt %q", id)
		}
		return nil
	})
	return i, s, err
}

// Sign signs a decision for exactly the call that its interrupt shows, and sends
// nothing. The result is the payload of the "decision" signal. A client with no
// key only dates the decision.
func (c *Client) Sign(ctx context.Context, d approval.Decision) (approval.Decision, error) {
	i, s, err := c.interrupt(ctx, d.Interrupt)
	if err != nil {
		return d, err
	}
	if err := ledger.CheckAction(i, d); err != nil {
		return d, errorf(ErrInvalid, "%w", err)
	}
	if d.For = c.speaksFor; c.signer == nil {
		d.Time = c.now().UTC()
		return d, nil
	}
	return c.signer.Decide(d, ledger.Subject(store.Tenant(ctx), s, i), c.now())
}

// Decide signs a decision, unless it is signed already, sends it, and waits for a
// worker's verdict. A refusal is a Receipt and not an error. If ctx ends after
// the decision was sent, the error is ErrNotJudged.
func (c *Client) Decide(ctx context.Context, d approval.Decision) (_ *Receipt, err error) {
	if d.Signature == "" {
		if d, err = c.Sign(ctx, d); err != nil {
			return nil, err
		}
	}
	i, s, err := c.interrupt(ctx, d.Interrupt)
	if err != nil {
		return nil, err
	}
	if !i.Open() {
		return c.answerClosed(ctx, d, i, s)
	}

	changed, stop := c.store.Watch(ctx, s.ID)
	defer stop()
	if err := c.signal(ctx, s, wire.SignalDecision, d); err != nil {
		return nil, err
	}
	// A refusal makes no event, so it is polled for.
	for pause := 10 * time.Millisecond; ; pause = min(pause*2, 250*time.Millisecond) {
		receipt, err := store.Read(context.WithoutCancel(ctx), c.store, s.ID, func(tx *store.Tx) *Receipt { return tx.Receipt(d.ID()) })
		if receipt != nil || err != nil {
			return receipt, err
		}
		select {
		case <-ctx.Done():
			return nil, ErrNotJudged
		case <-changed:
		case <-time.After(pause):
		}
	}
}

// answerClosed says which decision stands. That needs no worker, since nothing
// can change it.
func (c *Client) answerClosed(ctx context.Context, d approval.Decision, i *Interrupt, s *store.Session) (*Receipt, error) {
	return store.Read(ctx, c.store, s.ID, func(tx *store.Tx) *Receipt {
		if receipt := tx.Receipt(d.ID()); receipt != nil {
			return receipt
		}
		receipt := &Receipt{ID: d.ID(), Session: s.ID, Decision: d, JudgedAt: c.now().UTC()}
		claims := d.Claims(ledger.Subject(store.Tenant(ctx), s, i))
		if key, err := approval.Keyring(tx.Key).Verify(approval.ForDecision, d.Signature, claims); err == nil {
			if receipt.By = key.Name; d.For != nil {
				receipt.By, receipt.Via = d.For.Name, key.Name
			}
		}
		ledger.AnswerClosed(tx, i, receipt)
		return receipt
	})
}
