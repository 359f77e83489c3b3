package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/server/common/config"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/onceward/onceward/internal/wire"
)

// format is stamped on the database file, because Temporal's SQLite plugin neither
// checks its schema nor migrates it. A Temporal release with another schema needs
// a new format, and a migration here.
const format = 1

const retention = 30 * 24 * time.Hour

// prepare returns the configuration of the home's database, which it creates if
// there is none.
func prepare(ctx context.Context, dir string) (*config.SQL, error) {
	path := filepath.Join(dir, "temporal.db")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(ctx, path); err != nil {
			return nil, fmt.Errorf("create its database: %w", err)
		}
	}
	db, err := sql.Open("sqlite", "file:"+escape(path))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	var have int
	if err := db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&have); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if have != format {
		return nil, fmt.Errorf("%s has format %d and this Onceward knows only format %d; upgrade Onceward", path, have, format)
	}
	return database(path, map[string]string{"journal_mode": "wal", "synchronous": "FULL", "busy_timeout": "30000"}), nil
}

func escape(path string) string { return (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() }

func database(path string, pragmas map[string]string) *config.SQL {
	return &config.SQL{PluginName: sqliteplugin.PluginName, DatabaseName: escape(path), ConnectAttributes: pragmas}
}

// create builds the database under another name, since Temporal's set-up is not
// transactional, and then renames it.
func create(ctx context.Context, path string) error {
	scratch, err := os.MkdirTemp(filepath.Dir(path), "new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	draft := filepath.Join(scratch, "draft.db")
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return err
	}

	cfg := database(draft, map[string]string{"journal_mode": "memory", "synchronous": "OFF"})
	if err := sqlite.SetupSchema(cfg); err != nil {
		return err
	}
	namespace, err := sqlite.NewNamespaceConfig(clusterName, client.DefaultNamespace, false, map[string]enums.IndexedValueType{
		wire.AttributeAgent: enums.INDEXED_VALUE_TYPE_KEYWORD, wire.AttributeStatus: enums.INDEXED_VALUE_TYPE_KEYWORD,
	})
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(retention)
	if err := sqlite.CreateNamespaces(cfg, namespace); err != nil {
		return err
	}

	// This last write is synced, and takes all that came before it to disk.
	db, err := sql.Open("sqlite", "file:"+escape(draft)+"?_pragma=synchronous(FULL)")
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, fmt.Sprintf("PRAGMA user_version = %d", format))
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
