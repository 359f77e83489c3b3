// Package store holds what Temporal's history only points to: the transcript,
// the ledger of calls, the inbox and the events that clients follow.
//
// It keeps records and enforces no rule but one: every operation takes its
// tenant from the context, and reaches no other tenant's rows.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	_ "modernc.org/sqlite" // the "sqlite" driver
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
	// writer has one connection, so that this process's writes queue in Go and
	// not in SQLite's sleeping busy handler.
	writer *sql.DB
	reader *sql.DB

	watchers watchers
}

// Memory, as a path, is a store that is gone once it is closed.
const Memory = ":memory:"

// Open opens the SQLite file at path, creating or migrating it as needed.
func Open(ctx context.Context, path string) (*Store, error) {
	s, err := open(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("open the store %s: %w", path, err)
	}
	return s, nil
}

func open(ctx context.Context, path string) (*Store, error) {
	if path == Memory {
		db, err := sql.Open("sqlite", Memory)
		if err != nil {
			return nil, err
		}
		db.SetMaxOpenConns(1)
		s := &Store{writer: db, reader: db}
		return s, s.migrate(ctx)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite does not wait for a busy file when it first switches to WAL.
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	// SQLite would make the file readable by all, and its journals likewise.
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return nil, err
		}
	}

	dsn := (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String() + "?_pragma=busy_timeout(30000)"
	writer, writerErr := sql.Open("sqlite", dsn+"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=secure_delete(1)&_txlock=immediate")
	reader, readerErr := sql.Open("sqlite", dsn+"&_pragma=query_only(1)")
	if err := errors.Join(writerErr, readerErr); err != nil {
		return nil, err
	}
	writer.SetMaxOpenConns(1)
	reader.SetMaxOpenConns(8)
	reader.SetMaxIdleConns(8)
	s := &Store{writer: writer, reader: reader}
	if err := s.migrate(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.reader.Close(), s.writer.Close()) }

// Update runs fn in a transaction that no other Update of the session overlaps.
// When it returns nil, all that fn wrote is on disk; otherwise none of it is.
// Operations on no one session pass "".
func (s *Store) Update(ctx context.Context, session string, fn func(*Tx) error) error {
	err := transact(ctx, s.writer, nil, session, fn)
	if err == nil {
		s.watchers.wake(topic{Tenant(ctx), session})
	}
	return err
}

// View runs fn on a consistent snapshot.
func (s *Store) View(ctx context.Context, session string, fn func(*Tx) error) error {
	return transact(ctx, s.reader, &sql.TxOptions{ReadOnly: true}, session, fn)
}

// Read is View for a function that returns a value.
func Read[T any](ctx context.Context, s *Store, session string, fn func(*Tx) T) (value T, err error) {
	err = s.View(ctx, session, func(tx *Tx) error {
		value = fn(tx)
		return nil
	})
	return value, err
}
