// Package webhook delivers the store's outbox as Standard Webhooks messages, at
// least once and in no promised order.
package webhook

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/onceward/onceward/internal/field"
	"github.com/onceward/onceward/store"
)

const (
	pollInterval = 250 * time.Millisecond
	batch        = 16
	// timeout bounds a request, and is the wait before the second. Later waits
	// double up to maxWait, and maxAttempts of them span three days.
	timeout     = 5 * time.Second
	maxWait     = time.Hour
	maxAttempts = 80
	// lastRound is how long a worker that stops spends on what is due.
	lastRound = 2 * time.Second
)

// Endpoint is where an agent's messages go.
type Endpoint struct {
	url    string
	signer *standardwebhooks.Webhook
	client http.Client
}

// New checks an endpoint's URL and secret.
func New(address, secret string) (*Endpoint, error) {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, field.Errorf("url", "must be an http or https URL")
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) < 24 || len(key) > 64 {
		return nil, field.Errorf("secret", `must be "whsec_" and 24 to 64 bytes in base64; make one with: echo whsec_$(openssl rand -base64 32)`)
	}
	signer, err := standardwebhooks.NewWebhookRaw(key)
	return &Endpoint{url: address, signer: signer, client: http.Client{
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, err
}

// Serve delivers the agent's messages until stop is called. What is due then gets
// one short last round, so that a command that hosts a worker for a moment still
// tells people what it left waiting.
func (e *Endpoint) Serve(st *store.Store, agent string, log *slog.Logger) (stop func()) {
	ctx, abort := context.WithCancel(context.Background())
	stopping := make(chan struct{})
	var serving sync.WaitGroup
	serving.Go(func() {
		for last := false; !last; {
			select {
			case <-stopping:
				last = true
			case <-time.After(pollInterval):
			}
			if err := e.deliverDue(ctx, st, agent, log); err != nil && ctx.Err() == nil {
				log.Warn("The webhook outbox could not be read.", "agent", agent, "error", err)
			}
		}
	})
	return func() {
		close(stopping)
		defer time.AfterFunc(lastRound, abort).Stop()
		serving.Wait()
		abort()
	}
}

func (e *Endpoint) deliverDue(ctx context.Context, st *store.Store, agent string, log *slog.Logger) error {
	for {
		tenants, err := st.TenantsWithDeliveries(ctx, agent, time.Now())
		if err != nil || len(tenants) == 0 {
			return err
		}
		for _, tenant := range tenants {
			ctx := store.WithTenant(ctx, tenant)
			due, err := lease(ctx, st, agent)
			if err != nil {
				return err
			}
			var sending sync.WaitGroup
			for _, d := range due {
				sending.Go(func() { e.deliver(ctx, st, d, log) })
			}
			sending.Wait()
		}
	}
}

// lease takes due deliveries by scheduling their next attempts, so a worker that
// dies with one in hand has nothing to give back.
func lease(ctx context.Context, st *store.Store, agent string) (due []*store.Delivery, err error) {
	err = st.Update(ctx, "", func(tx *store.Tx) error {
		due = tx.DueDeliveries(agent, time.Now(), batch)
		for _, d := range due {
			d.DueAt = time.Now().Add(min(timeout<<min(d.Attempts, 16), maxWait))
			d.Attempts++
			tx.PostponeDelivery(d)
		}
		return nil
	})
	return due, err
}

func (e *Endpoint) deliver(ctx context.Context, st *store.Store, d *store.Delivery, log *slog.Logger) {
	if err := e.post(ctx, d); err != nil {
		log.Warn("A webhook was not delivered.", "session", d.Session, "attempt", d.Attempts, "of", maxAttempts, "error", err)
		if d.Attempts < maxAttempts {
			return
		}
	}
	// If this fails the message is sent again, which receivers must expect.
	_ = st.Update(context.WithoutCancel(ctx), "", func(tx *store.Tx) error {
		tx.DeleteDelivery(d.ID)
		return nil
	})
}

func (e *Endpoint) post(ctx context.Context, d *store.Delivery) error {
	now := time.Now()
	signature, err := e.signer.Sign(d.ID, now, d.Body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(d.Body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, d.ID)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	response, err := e.client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err // A webhook's URL is often a secret.
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the endpoint answered %s", response.Status)
	}
	return nil
}
