package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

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
	store   *Store
	sql     querier
	tenant  string
	session string
	writes  bool
	err     error
	// emitted lists the sessions that have new events, and seq caches LastEvent.
	emitted []topic
	seq     map[string]int64
}

func (s *Store) transact(ctx context.Context, begin func(context.Context, func(querier) error) error, session string, fn func(*Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// A transaction is short, and to interrupt one costs its connection.
	tx := &Tx{ctx: context.WithoutCancel(ctx), store: s, tenant: Tenant(ctx), session: session, seq: map[string]int64{}}
	var own error
	err := begin(tx.ctx, func(q querier) error {
		tx.sql = q
		own = fn(tx)
		return cmp.Or(tx.err, own)
	})
	if tx.err == nil && own == nil {
		tx.fail(err)
	}
	return cmp.Or(tx.err, own)
}

func (tx *Tx) topic() topic { return topic{tx.tenant, tx.session} }

// In runs fn as a part of this transaction that is within another session.
func (tx *Tx) In(session string, fn func()) {
	defer func(own string) { tx.session = own }(tx.session)
	if tx.session = session; tx.writes && session != "" {
		tx.store.lock(tx, tx.topic())
	}
	fn()
}

func (tx *Tx) fail(err error) {
	if err != nil && tx.err == nil {
		tx.err = fmt.Errorf("store: %w", err)
	}
}

// bind puts the tenant first. It also replaces what PostgreSQL refuses in text, or an ID
// in a junk signal could fail every transaction that looks it up.
func (tx *Tx) bind(args []any) []any {
	args = append([]any{tx.tenant}, args...)
	for i, arg := range args {
		if s, ok := arg.(string); ok && (!utf8.ValidString(s) || strings.IndexByte(s, 0) >= 0) {
			args[i] = strconv.QuoteToASCII(s)
		}
	}
	return args
}

// exec runs a statement whose $1 is the tenant.
func (tx *Tx) exec(query string, args ...any) {
	if tx.err == nil {
		_, err := tx.sql.ExecContext(tx.ctx, query, tx.bind(args)...)
		tx.fail(err)
	}
}

// each scans every row of a query, whose $1 is the tenant, into dest. Queries say
// "LIMIT $n + 0" because SQLite plans a statement anew whenever a bare limit is bound.
func (tx *Tx) each(dest []any, row func(), query string, args ...any) {
	tx.scan(dest, row, query, tx.bind(args)...)
}

// scan is each for a query that spans tenants.
func (tx *Tx) scan(dest []any, row func(), query string, args ...any) {
	if tx.err != nil {
		return
	}
	rows, err := tx.sql.QueryContext(tx.ctx, query, args...)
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

func (tx *Tx) marshal(v any) []byte {
	plain, err := jsonx.Marshal(v)
	tx.fail(err)
	return plain
}

// decoding reads what encoding/json writes, in one pass where that takes two.
var decoding = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// encode makes the content of a doc column, and decode reads it.
func (tx *Tx) encode(v any) []byte { return tx.store.keys.Seal(tx.marshal(v)) }

func (tx *Tx) decode(doc []byte, v any) {
	plain, err := tx.store.keys.Open(doc)
	if err == nil {
		err = jsonv2.Unmarshal(plain, v, decoding)
	}
	tx.fail(err)
}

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
