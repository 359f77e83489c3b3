package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
)

// A released migration never changes, and is valid on both databases. The store's format
// is how many have run.
//
//go:embed migrations/*.sql
var migrations embed.FS

func (s *Store) migrate(ctx context.Context) error {
	files, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	var have int
	check := func(q querier, forUpdate bool) (err error) {
		if have, err = s.version(ctx, q, forUpdate); have > len(files) {
			return fmt.Errorf("it has format %d and this Onceward knows only up to %d; upgrade Onceward", have, len(files))
		}
		return err
	}
	// Looking first leaves a newer store untouched, and spares a current one the lock.
	if err := s.view(ctx, func(q querier) error { return check(q, false) }); err != nil || have == len(files) {
		return err
	}
	return s.update(ctx, func(q querier) error {
		if err := check(q, true); err != nil || have == len(files) {
			return err
		}
		for _, file := range files[have:] {
			script, err := migrations.ReadFile(file)
			if err == nil {
				_, err = q.ExecContext(ctx, string(script))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
		}
		return s.setVersion(ctx, q, len(files))
	})
}
