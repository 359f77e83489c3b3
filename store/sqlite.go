package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	_ "modernc.org/sqlite" // the "sqlite" driver
)

const (
	// pollInterval is how soon a watcher learns of another process's events.
	pollInterval = 5 * time.Millisecond
	readers      = 4
	// maxGroup is how many updates may share a commit.
	maxGroup = 64
)

// sqlite is the engine for one file. Updates take turns on one connection, so they queue
// in Go and not in SQLite's sleeping busy handler. Those that wait together share one
// commit, and so one sync; each returns only once that is on disk.
type sqlite struct {
	writeDB, readDB *sql.DB
	// writer and readers hold the connections that are free.
	writer, readers chan *connection

	mu      sync.Mutex
	waiting int
	group   *group
}

// group is the updates of one open transaction.
type group struct {
	size int
	done chan struct{}
	err  error
}

// openSQLite returns with a lock on the file's set-up, which SQLite does not wait for
// when it first switches to WAL.
func openSQLite(ctx context.Context, path string) (_ engine, unlock func(), err error) {
	e := &sqlite{writer: make(chan *connection, 1)}
	if path == Memory {
		e.readers = e.writer
		e.writeDB, err = pool(ctx, Memory, e.writer)
		e.readDB = e.writeDB
		return e, func() {}, err
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, nil, err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, nil, err
	}
	// SQLite would make the file readable by all, and its journals likewise.
	if _, err = os.Stat(path); errors.Is(err, os.ErrNotExist) {
		err = os.WriteFile(path, nil, 0o600)
	}
	dsn := (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String() + "?_pragma=busy_timeout(30000)"
	if err == nil {
		e.writeDB, err = pool(ctx, dsn+"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=secure_delete(1)&_pragma=temp_store(memory)", e.writer)
	}
	if e.readers = make(chan *connection, readers); err == nil {
		e.readDB, err = pool(ctx, dsn+"&_pragma=query_only(1)", e.readers)
	}
	if err != nil {
		return nil, nil, errors.Join(err, e.close(), lock.Close())
	}
	return e, func() { _ = lock.Close() }, nil
}

// pool fills free with connections.
func pool(ctx context.Context, dsn string, free chan *connection) (*sql.DB, error) {
	db, err := sql.Open("sqlite", dsn)
	for err == nil && len(free) < cap(free) {
		var conn *sql.Conn
		if conn, err = db.Conn(ctx); err == nil {
			free <- &connection{Conn: conn, prepared: map[string]*sql.Stmt{}}
		}
	}
	return db, err
}

// connection keeps its statements prepared: to parse one costs more than to run it.
type connection struct {
	*sql.Conn
	prepared map[string]*sql.Stmt
}

func (c *connection) prepare(ctx context.Context, query string) (stmt *sql.Stmt, err error) {
	if stmt = c.prepared[query]; stmt == nil {
		if stmt, err = c.PrepareContext(ctx, query); err == nil {
			c.prepared[query] = stmt
		}
	}
	return stmt, err
}

func (c *connection) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := c.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.ExecContext(ctx, args...)
}

func (c *connection) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	stmt, err := c.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(ctx, args...)
}

func (c *connection) run(ctx context.Context, statement string) error {
	_, err := c.ExecContext(ctx, statement)
	return err
}

func (e *sqlite) view(ctx context.Context, fn func(querier) error) error {
	c := <-e.readers
	defer func() { e.readers <- c }()
	if err := c.run(ctx, "BEGIN"); err != nil {
		return err
	}
	defer c.run(ctx, "ROLLBACK") //nolint:errcheck // It has written nothing.
	return fn(c)
}

func (e *sqlite) update(ctx context.Context, fn func(querier) error) error {
	e.queue(1)
	c := <-e.writer
	e.queue(-1)
	g, err := e.join(ctx, c, fn)
	if err != nil {
		return err
	}
	<-g.done
	return g.err
}

func (e *sqlite) queue(change int) (waiting int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiting += change
	return e.waiting
}

// join runs fn within the open group, commits that unless another update is about to
// join it, and gives the connection back.
func (e *sqlite) join(ctx context.Context, c *connection, fn func(querier) error) (g *group, err error) {
	defer func() { e.writer <- c }()
	if e.group == nil {
		if err := c.run(ctx, "BEGIN IMMEDIATE"); err != nil {
			return nil, err
		}
		e.group = &group{done: make(chan struct{})}
	}
	g, err = e.group, errors.New("the update panicked")
	g.size++
	defer func() {
		// If SQLite has rolled the whole transaction back, as for a full disk, the
		// savepoint is gone, and so is the rest of the group.
		if err != nil && g.err == nil {
			if g.err = c.run(ctx, "ROLLBACK TO one"); g.err != nil {
				g.err = err
			}
		}
		if g.err == nil {
			g.err = c.run(ctx, "RELEASE one")
		}
		if g.err == nil && g.size < maxGroup && e.readers != e.writer && e.queue(0) > 0 {
			return
		}
		if g.err == nil {
			g.err = c.run(ctx, "COMMIT")
		}
		if g.err != nil {
			_ = c.run(ctx, "ROLLBACK") // There may be nothing to roll back.
		}
		e.group = nil
		close(g.done)
	}()
	if g.err = c.run(ctx, "SAVEPOINT one"); g.err != nil {
		return g, g.err
	}
	return g, fn(c)
}

func (e *sqlite) lock(*Tx, topic)    {}
func (e *sqlite) publish(*Tx, topic) {}

// listen follows the rowid of the events table. Whenever it does not know where it is
// (at first, after an error, after a deletion) it wakes everyone.
func (e *sqlite) listen(ctx context.Context, w *watchers) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for seen := int64(-1); ctx.Err() == nil; <-ticker.C {
		var last int64
		err := e.view(context.WithoutCancel(ctx), func(q querier) error {
			tx, t := &Tx{ctx: context.WithoutCancel(ctx), sql: q}, topic{}
			tx.scan([]any{&last}, func() {}, `SELECT COALESCE(MAX(rowid), 0) FROM events`)
			if seen >= 0 && last > seen {
				tx.scan([]any{&t.tenant, &t.session}, func() { w.wake(t) }, `SELECT tenant, session FROM events WHERE rowid > $1`, seen)
			}
			return tx.err
		})
		if err != nil {
			last = -1
		} else if seen < 0 || last < seen {
			w.wakeAll()
		}
		seen = last
	}
}

func (e *sqlite) version(ctx context.Context, q querier, _ bool) (version int, err error) {
	err = q.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version)
	return version, err
}

func (e *sqlite) setVersion(ctx context.Context, q querier, version int) error {
	_, err := q.ExecContext(ctx, fmt.Sprintf("PRAGMA user_version = %d", version))
	return err
}

func (e *sqlite) scrub(ctx context.Context) error {
	if e.readers == e.writer {
		return nil
	}
	// A connection of its own waits for the others, whatever they have open.
	_, err := e.writeDB.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`)
	return err
}

// close leaves the closed connections in their pools, where a late caller gets an error
// from them.
func (e *sqlite) close() (err error) {
	for _, free := range []chan *connection{e.readers, e.writer} {
		var taken []*connection
		for range cap(free) {
			select {
			case c := <-free:
				for _, stmt := range c.prepared {
					_ = stmt.Close()
				}
				_ = c.Close()
				taken = append(taken, c)
			case <-time.After(time.Second):
			}
		}
		for _, c := range taken {
			free <- c
		}
	}
	for _, db := range []*sql.DB{e.readDB, e.writeDB} {
		if db != nil {
			err = errors.Join(err, db.Close())
		}
	}
	return err
}
