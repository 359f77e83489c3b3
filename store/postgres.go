package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/text"
)

const (
	channel     = "onceward"
	connections = 16
	// patience bounds a transaction, so that a server that has gone silent is noticed.
	patience = 2 * time.Minute
)

// postgres is the engine for a fleet.
type postgres struct {
	db     *sql.DB
	config *pgx.ConnConfig
}

func openPostgres(url string) (engine, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, errors.New("its URL is not valid; write postgres://user:password@host:5432/database")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	// A claim must be on disk before its write is sent, whatever the server's default.
	// And a frozen worker must not keep a session locked.
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `SET idle_in_transaction_session_timeout = '30s';
			SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`)
		return err
	}))
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	db.SetConnMaxIdleTime(time.Minute)
	return &postgres{db, config}, nil
}

func (e *postgres) update(ctx context.Context, fn func(querier) error) error {
	// Under read committed, each statement after the lock sees the last holder's writes.
	return e.within(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, fn)
}

func (e *postgres) view(ctx context.Context, fn func(querier) error) error {
	return e.within(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, fn)
}

func (e *postgres) within(ctx context.Context, options *sql.TxOptions, fn func(querier) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	tx, err := e.db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after a commit.
	if err := fn(bounded{tx, ctx}); err != nil {
		return err
	}
	return tx.Commit()
}

// bounded gives each statement its transaction's deadline.
type bounded struct {
	*sql.Tx
	ctx context.Context
}

func (b bounded) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	return b.Tx.ExecContext(b.ctx, query, args...)
}

func (b bounded) QueryContext(_ context.Context, query string, args ...any) (*sql.Rows, error) {
	return b.Tx.QueryContext(b.ctx, query, args...)
}

// ChildID names a sub-agent's session. A session and its sub-agents' share one lock,
// because a transaction of either may read or write the other.
func ChildID(parent, name string) string { return text.Head(parent, 100) + "~" + name }

func (e *postgres) lock(tx *Tx, t topic) {
	root, _, _ := strings.Cut(text.Head(t.session, 100), "~")
	tx.exec(`SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))`, root)
}

func (e *postgres) publish(tx *Tx, t topic) {
	tx.scan([]any{new(any)}, func() {}, `SELECT pg_notify($1, $2)`, channel, string(jsonx.Must([]string{t.tenant, t.session})))
}

// listen wakes everyone whenever it has connected, since it hears nothing of before.
func (e *postgres) listen(ctx context.Context, w *watchers) {
	for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		conn, err := pgx.ConnectConfig(ctx, e.config)
		if err != nil {
			continue
		}
		_, err = conn.Exec(ctx, "LISTEN "+channel)
		for w.wakeAll(); err == nil; {
			notification, waitErr := conn.WaitForNotification(ctx)
			var t [2]string
			if err = waitErr; err == nil && json.Unmarshal([]byte(notification.Payload), &t) == nil {
				w.wake(topic{t[0], t[1]})
			}
		}
		_ = conn.Close(context.WithoutCancel(ctx))
	}
}

func (e *postgres) version(ctx context.Context, q querier, forUpdate bool) (version int, err error) {
	if forUpdate {
		// Workers that start together wait here, and then find the work done.
		_, err := q.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('onceward migration'));
			CREATE TABLE IF NOT EXISTS onceward_format (version BIGINT NOT NULL)`)
		if err != nil {
			return 0, err
		}
	}
	var exists bool
	if err = q.QueryRowContext(ctx, `SELECT to_regclass('onceward_format') IS NOT NULL`).Scan(&exists); exists {
		err = q.QueryRowContext(ctx, `SELECT COALESCE(MAX(version), 0) FROM onceward_format`).Scan(&version)
	}
	return version, err
}

func (e *postgres) setVersion(ctx context.Context, q querier, version int) error {
	_, err := q.ExecContext(ctx, `INSERT INTO onceward_format (version) VALUES ($1)`, version)
	return err
}

func (e *postgres) scrub(context.Context) error { return nil }
func (e *postgres) close() error                { return e.db.Close() }
