package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/onceward/onceward/internal/jsonx"
)

// Tx is a transaction within one tenant and, for most methods, one session.
//
// Its methods return no errors. The first failure makes every later read come
// back empty and every later write do nothing; the transaction is then rolled
// back, and Update or View returns that failure. So a caller must not act on
// what it read until Update or View has returned nil.
type Tx struct {
	ctx     context.Context
	sql     *sql.Tx
	tenant  string
	session string
	err     error
}

func transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, session string, fn func(*Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// A transaction is short, and to interrupt one costs its connection.
	ctx = context.WithoutCancel(ctx)
	sqlTx, err := db.BeginTx(ctx, options)
	if err != nil {
		return fmt.Errorf("store: %w", err)
	}
	defer sqlTx.Rollback() //nolint:errcheck // It does nothing after a commit.
	tx := &Tx{ctx: ctx, sql: sqlTx, tenant: Tenant(ctx), session: session}
	err = fn(tx)
	if err == nil && tx.err == nil {
		tx.fail(sqlTx.Commit())
	}
	return cmp.Or(tx.err, err)
}

func (tx *Tx) fail(err error) {
	if err != nil && tx.err == nil {
		tx.err = fmt.Errorf("store: %w", err)
	}
}

// exec runs a statement whose $1 is the tenant.
func (tx *Tx) exec(query string, args ...any) {
	if tx.err == nil {
		_, err := tx.sql.ExecContext(tx.ctx, query, append([]any{tx.tenant}, args...)...)
		tx.fail(err)
	}
}

// each scans every row of a query, whose $1 is the tenant, into dest.
func (tx *Tx) each(dest []any, row func(), query string, args ...any) {
	if tx.err != nil {
		return
	}
	rows, err := tx.sql.QueryContext(tx.ctx, query, append([]any{tx.tenant}, args...)...)
	if err != nil {
		tx.fail(err)
		return
	}
	defer rows.Close()
	for tx.err == nil && rows.Next() {
		if tx.fail(rows.Scan(dest...)); tx.err == nil {
			row()
		}
	}
	tx.fail(rows.Err())
}

func (tx *Tx) number(query string, args ...any) (n int64) {
	tx.each([]any{&n}, func() {}, query, args...)
	return n
}

func (tx *Tx) encode(v any) []byte {
	doc, err := jsonx.Marshal(v)
	tx.fail(err)
	return doc
}

func (tx *Tx) decode(doc []byte, v any) { tx.fail(json.Unmarshal(doc, v)) }

// all decodes the one column of a query's rows.
func all[T any](tx *Tx, query string, args ...any) (records []*T) {
	var doc sql.RawBytes
	tx.each([]any{&doc}, func() {
		record := new(T)
		tx.decode(doc, record)
		records = append(records, record)
	}, query, args...)
	return records
}

// one is all for a query of at most one row. It returns nil if there is none.
func one[T any](tx *Tx, query string, args ...any) *T {
	if records := all[T](tx, query, args...); len(records) > 0 {
		return records[0]
	}
	return nil
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}
