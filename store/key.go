package store

import (
	"time"

	"github.com/onceward/onceward/approval"
)

// Key finds one of the tenant's public keys. It is an approval.Keyring.
func (tx *Tx) Key(id string) (approval.Key, bool) {
	if key := one[approval.Key](tx, `SELECT doc FROM approver_keys WHERE tenant = $1 AND id = $2`, id); key != nil {
		return *key, true
	}
	return approval.Key{}, false
}

// Keys lists the tenant's public keys, revoked ones too.
func (tx *Tx) Keys() []*approval.Key {
	return all[approval.Key](tx, `SELECT doc FROM approver_keys WHERE tenant = $1 ORDER BY id`)
}

// PutKey saves a public key.
func (tx *Tx) PutKey(key approval.Key) {
	tx.exec(`INSERT INTO approver_keys (tenant, id, doc) VALUES ($1, $2, $3)
		ON CONFLICT (tenant, id) DO UPDATE SET doc = excluded.doc`, key.ID, tx.encode(key))
}

// Mark returns how far a recurring job has come, or the zero time.
func (tx *Tx) Mark(job string) time.Time {
	if mark := one[time.Time](tx, `SELECT doc FROM marks WHERE tenant = $1 AND id = $2`, job); mark != nil {
		return *mark
	}
	return time.Time{}
}

// PutMark saves how far a recurring job has come.
func (tx *Tx) PutMark(job string, mark time.Time) {
	tx.exec(`INSERT INTO marks (tenant, id, doc) VALUES ($1, $2, $3)
		ON CONFLICT (tenant, id) DO UPDATE SET doc = excluded.doc`, job, tx.encode(mark))
}
