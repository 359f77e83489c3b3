// Package store holds what Temporal's history only points to: the transcript,
// the ledger of calls, the inbox and the events that clients follow.
//
// It keeps records, on SQLite or PostgreSQL, and enforces no rule but one: every
// operation on a Tx takes its tenant from the context, and reaches no other tenant's rows.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/onceward/onceward/internal/seal"
)

// DefaultTenant is the tenant of a context that names none.
const DefaultTenant = "default"

type tenantKey struct{}

// WithTenant returns a context whose store operations belong to tenant.
func WithTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

// Tenant returns the context's tenant.
func Tenant(ctx context.Context) string {
	if tenant, ok := ctx.Value(tenantKey{}).(string); ok {
		return tenant
	}
	return DefaultTenant
}

// Store is a database. It is safe for concurrent use, by several processes too.
type Store struct {
	engine
	keys     *seal.Keys
	watchers watchers
}

// engine is what differs between the databases.
type engine interface {
	// update and view run fn in a transaction. Update commits if it returns nil.
	update(ctx context.Context, fn func(querier) error) error
	view(ctx context.Context, fn func(querier) error) error
	// lock keeps other updates of the topic out until the transaction ends.
	lock(tx *Tx, t topic)
	// publish has listen wake the topic in other processes, once the transaction commits.
	publish(tx *Tx, t topic)
	listen(ctx context.Context, w *watchers)
	// version reads how many migrations have run, and setVersion writes it.
	version(ctx context.Context, q querier, forUpdate bool) (int, error)
	setVersion(ctx context.Context, q querier, version int) error
	// scrub removes what would linger of deleted rows, where that can be done.
	scrub(ctx context.Context) error
	close() error
}

// querier runs statements within a transaction.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Memory is the location of a store that is gone once it is closed.
const Memory = ":memory:"

// IsPostgres reports whether a location is a PostgreSQL URL.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// Open opens the store at a postgres:// URL or in a SQLite file, and creates or migrates
// it as needed. With keys, it encrypts what it writes.
func Open(ctx context.Context, location string, keys *seal.Keys) (_ *Store, err error) {
	s, name := &Store{keys: keys}, location
	unlock := func() {}
	if IsPostgres(location) {
		name = "on PostgreSQL" // The URL may hold a password.
		s.engine, err = openPostgres(location)
	} else {
		s.engine, unlock, err = openSQLite(ctx, location)
	}
	if err == nil {
		err = s.migrate(ctx)
		if unlock(); err == nil {
			err = s.enrolKeys(ctx)
		}
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the store %s: %w", name, err)
	}
	return s, nil
}

// Close closes the database.
func (s *Store) Close() error { return s.close() }

// Scrub removes what SQLite's log would keep of deleted rows. On PostgreSQL, that is
// left to vacuum.
func (s *Store) Scrub(ctx context.Context) error { return s.scrub(ctx) }

// Update runs fn in a transaction that no other Update of the session overlaps.
// When it returns nil, all that fn wrote is on disk. Operations on no one session pass "".
func (s *Store) Update(ctx context.Context, session string, fn func(*Tx) error) error {
	var emitted []topic
	err := s.transact(ctx, s.update, session, func(tx *Tx) error {
		tx.writes = true
		s.lock(tx, tx.topic())
		err := fn(tx)
		for _, t := range tx.emitted {
			s.publish(tx, t)
		}
		emitted = tx.emitted
		return err
	})
	if err == nil {
		s.watchers.wake(append(emitted, topic{Tenant(ctx), session})...)
	}
	return err
}

// View runs fn on a consistent snapshot.
func (s *Store) View(ctx context.Context, session string, fn func(*Tx) error) error {
	return s.transact(ctx, s.view, session, fn)
}

// Read is View for a function that returns a value.
func Read[T any](ctx context.Context, s *Store, session string, fn func(*Tx) T) (value T, err error) {
	err = s.View(ctx, session, func(tx *Tx) error {
		value = fn(tx)
		return nil
	})
	return value, err
}
