package onceward

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/onceward/onceward/internal/seal"
	"github.com/onceward/onceward/store"
)

// This file is for operators. Unless they say otherwise, its methods span all tenants.

// Backlog counts an agent's open interrupts of one kind.
type Backlog = store.Backlog

// Backlogs counts what waits for people.
func (c *Client) Backlogs(ctx context.Context) ([]Backlog, error) { return c.store.Backlogs(ctx) }

// CheckStore reports whether the store takes a write.
func (c *Client) CheckStore(ctx context.Context) error {
	return c.store.Update(store.WithTenant(ctx, store.DefaultTenant), "", func(tx *store.Tx) error {
		tx.PutMark("health", c.now())
		return nil
	})
}

// CheckTemporal reports whether Temporal answers.
func (c *Client) CheckTemporal(ctx context.Context) error {
	_, err := c.temporal.CheckHealth(ctx, &client.CheckHealthRequest{})
	return c.unreachable(err)
}

// Codec returns the codec of the client's Temporal payloads, for a codec endpoint. It is
// nil if nothing is encrypted.
func (c *Client) Codec() converter.PayloadCodec {
	if c.keys == nil {
		return nil
	}
	return seal.Codec{Keys: c.keys}
}

// Reseal encrypts the whole store with the first encryption key, and returns how many rows
// that took. Temporal's histories still need the keys that they were written with.
func (c *Client) Reseal(ctx context.Context) (int, error) { return c.store.Reseal(ctx) }

// encrypt makes Temporal's payloads and failure messages go through the keys.
func (c *connection) encrypt() {
	c.history = converter.NewCodecDataConverter(c.options.DataConverter, seal.Codec{Keys: c.keys})
	c.options.DataConverter = converter.NewCodecDataConverter(c.options.DataConverter, seal.Codec{Keys: c.keys, Missing: func(missing seal.MissingKeyError) {
		// For a payload that it cannot decode, the SDK drops the signal or fails the
		// workflow. A panic only fails the task, which a worker with the key then takes.
		// A key that the store has never seen is a junk signal's, and may be dropped.
		if known, err := c.store.KnowsKey(context.Background(), missing.ID); known || err != nil {
			panic(missing)
		}
	}})
	if c.options.FailureConverter == nil {
		c.options.FailureConverter = temporal.NewDefaultFailureConverter(temporal.DefaultFailureConverterOptions{
			DataConverter: c.options.DataConverter, EncodeCommonAttributes: c.keys != nil,
		})
	}
}

// Pruned is what Prune did.
type Pruned struct {
	Deleted int `json:"deleted"`
	// Kept counts the old sessions that have an open turn or an unknown outcome.
	Kept int `json:"kept"`
}

// Prune deletes the sessions in which nothing has happened since the given time. It never
// deletes one with an open turn or an unknown outcome. With dryRun it only counts.
func (c *Client) Prune(ctx context.Context, idleSince time.Time, dryRun bool) (pruned Pruned, err error) {
	tenants, err := c.store.Tenants(ctx)
	for _, tenant := range tenants {
		ctx := store.WithTenant(ctx, tenant)
		var old []string
		err := c.store.View(ctx, "", func(tx *store.Tx) error {
			for _, s := range tx.Sessions("", Page{}) {
				tx.In(s.ID, func() {
					switch {
					case s.Parent != "" || activeSince(tx, s, idleSince):
					case deletable(tx, s) != nil:
						pruned.Kept++
					default:
						old = append(old, s.ID)
					}
				})
			}
			return nil
		})
		for _, session := range old {
			if err == nil && !dryRun {
				err = c.delete(ctx, session, idleSince)
			}
			switch {
			case errors.Is(err, ErrConflict) || errors.Is(err, ErrNotFound):
				err = nil
			case err == nil:
				pruned.Deleted++
			}
		}
		if err != nil {
			return pruned, err
		}
	}
	if err != nil || dryRun {
		return pruned, err
	}
	return pruned, c.store.Scrub(ctx)
}

func activeSince(tx *store.Tx, s *store.Session, since time.Time) bool {
	last := tx.Events(tx.LastEvent()-1, 1)
	return s.CreatedAt.After(since) || len(last) > 0 && last[0].Time.After(since)
}
