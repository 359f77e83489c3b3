package store

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/seal"
)

// The store remembers each key that has sealed anything, so that a process that lacks one
// is stopped at the door and not in mid-session.

func (tx *Tx) encryptionKeys() map[string]bool {
	inUse := map[string]bool{}
	var id string
	var flag int
	tx.scan([]any{&id, &flag}, func() { inUse[id] = flag == 1 }, `SELECT id, in_use FROM encryption_keys`)
	return inUse
}

func (s *Store) enrolKeys(ctx context.Context) error {
	known, err := Read(ctx, s, "", (*Tx).encryptionKeys)
	ids := s.keys.IDs()
	for id, inUse := range known {
		if inUse && !slices.Contains(ids, id) {
			return seal.MissingKeyError{ID: id}
		}
	}
	if err != nil || len(ids) == 0 || known[ids[0]] {
		return err
	}
	return s.Update(ctx, "", func(tx *Tx) error {
		tx.scan(nil, nil, `INSERT INTO encryption_keys (id, in_use) VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET in_use = 1`, ids[0])
		return nil
	})
}

// KnowsKey reports whether the key with this ID has ever sealed anything.
func (s *Store) KnowsKey(ctx context.Context, id string) (bool, error) {
	known, err := Read(ctx, s, "", (*Tx).encryptionKeys)
	_, ok := known[id]
	return ok, err
}

var tablePattern = regexp.MustCompile(`(?s)CREATE TABLE (\w+) \(([^;]*?) doc +BYTEA[^;]*?PRIMARY KEY \(([^)]*)\)`)

// Reseal rewrites every tenant's rows under the first key, after which the store needs no
// other. It is safe while workers run, if they all have that key first. It returns how
// many rows it rewrote.
func (s *Store) Reseal(ctx context.Context) (rewritten int, err error) {
	if s.keys == nil {
		return 0, fmt.Errorf("there is no encryption key; set ONCEWARD_ENCRYPTION_KEYS")
	}
	files, _ := migrations.ReadDir("migrations")
	for _, file := range files {
		script, _ := migrations.ReadFile("migrations/" + file.Name())
		for _, table := range tablePattern.FindAllStringSubmatch(string(script), -1) {
			n, err := s.resealTable(ctx, table[1], table[3])
			if rewritten += n; err != nil {
				return rewritten, err
			}
		}
	}
	err = s.Update(ctx, "", func(tx *Tx) error {
		tx.scan(nil, nil, `UPDATE encryption_keys SET in_use = 0 WHERE id <> $1`, s.keys.IDs()[0])
		return nil
	})
	if err != nil {
		return rewritten, err
	}
	return rewritten, s.Scrub(ctx)
}

// resealTable goes through a table in the order of its primary key. A row is rewritten
// only if it is still as it was read.
func (s *Store) resealTable(ctx context.Context, table, primaryKey string) (rewritten int, err error) {
	width := strings.Count(primaryKey, ",") + 1
	places := "$1, $2, $3"[:4*width-2]
	current := s.keys.Seal(nil)[:1+len(s.keys.IDs()[0])]
	var last []any
	for more := true; more && err == nil; {
		err = s.Update(ctx, "", func(tx *Tx) error {
			after := ""
			if last != nil {
				after = fmt.Sprintf("WHERE (%s) > (%s)", primaryKey, places)
			}
			var rows [][]any
			row, dest := make([]any, width+1), make([]any, width+1)
			for i := range row {
				dest[i] = &row[i]
			}
			tx.scan(dest, func() { rows = append(rows, slices.Clone(row)) },
				fmt.Sprintf(`SELECT %[2]s, doc FROM %[1]s %[3]s ORDER BY %[2]s LIMIT 32`, table, primaryKey, after), last...)
			more = len(rows) > 0
			for _, row := range rows {
				doc, _ := row[width].([]byte)
				if last = row[:width]; bytes.HasPrefix(doc, current) {
					continue
				}
				plain, err := s.keys.Open(doc)
				tx.fail(err)
				tx.scan(nil, nil, fmt.Sprintf(`UPDATE %s SET doc = $%d WHERE (%s) = (%s) AND doc = $%d`, table, width+2, primaryKey, places, width+1),
					append(row, s.keys.Seal(plain))...)
				rewritten++
			}
			return nil
		})
	}
	return rewritten, err
}
