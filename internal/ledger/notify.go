package ledger

import (
	"time"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/store"
)

// The types of webhook message.
const (
	interruptWaiting  = "interrupt.waiting"
	interruptExpiring = "interrupt.expiring"
	interruptSettled  = "interrupt.settled"
)

// Messages go to an outbox in the transaction that causes them. So none is lost,
// and no session ever waits for one to be delivered.

func (b *Book) notifyWaiting(i *store.Interrupt) {
	b.notify(interruptWaiting, i, b.now)
	if i.ExpiresAt != nil {
		b.notify(interruptExpiring, i, i.ExpiresAt.Add(-min(i.ExpiresAt.Sub(b.now)/4, 24*time.Hour)))
	}
}

func (b *Book) notifySettled(i *store.Interrupt) {
	b.Tx.DeleteDelivery(deliveryID(interruptExpiring, i))
	b.notify(interruptSettled, i, b.now)
}

func (b *Book) notify(kind string, i *store.Interrupt, at time.Time) {
	if !b.Session.Notifies {
		return
	}
	body := jsonx.Must(struct {
		Type      string           `json:"type"`
		Timestamp time.Time        `json:"timestamp"`
		Tenant    string           `json:"tenant"`
		Data      *store.Interrupt `json:"data"`
	}{kind, at, b.tenant, i})
	b.Tx.PutDelivery(&store.Delivery{ID: deliveryID(kind, i), Agent: b.Session.Host, Session: i.Session, Body: body, DueAt: at})
}

func deliveryID(kind string, i *store.Interrupt) string { return "msg_" + key(i.ID, kind) }
