// Package embedded runs the real Temporal server and its web UI in process, on a
// SQLite file in the home, so that Onceward needs nothing else installed.
//
// Processes that share a home share one server. The first hosts it, the others
// attach, and when the host exits one of them takes over. Nothing here is
// authenticated, so every port is bound to loopback.
package embedded

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"

	"github.com/onceward/onceward"
)

// Options adjusts the server, if this process comes to host it.
type Options struct {
	// Settings overrides Temporal's dynamic configuration, by key.
	Settings map[string]any
	// Port is the port that the server tries first. Zero means the one that it last
	// had, or else 7233.
	Port int
	// NoUI leaves the web UI out.
	NoUI bool
}

// Start hosts the home's server or attaches to it. It is a value for
// onceward.Config.Embed.
func Start(ctx context.Context, home string) (onceward.Host, error) {
	return Options{}.Start(ctx, home)
}

// Start is the package's Start with these options.
func (o Options) Start(ctx context.Context, home string) (onceward.Host, error) {
	h := &host{options: o, dir: filepath.Join(home, "temporal")}
	if err := os.MkdirAll(h.dir, 0o700); err != nil {
		return nil, err
	}
	h.hosting = flock.New(filepath.Join(h.dir, "host.lock"))
	if _, err := h.locate(ctx); err != nil {
		return nil, fmt.Errorf("start the embedded Temporal in %s: %w", h.dir, err)
	}
	return h, nil
}

type host struct {
	options Options
	dir     string
	// hosting is held for as long as this process hosts.
	hosting *flock.Flock

	mu     sync.Mutex
	at     addresses
	stop   func() error
	closed bool
}

// addresses is the content of host.json.
type addresses struct {
	Server string `json:"server"`
	UI     string `json:"ui"`
	PID    int    `json:"pid"`
}

// locate returns the server's address, and starts the server if nobody hosts it.
func (h *host) locate(ctx context.Context) (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return "", net.ErrClosed
	}
	if h.stop != nil {
		return h.at.Server, nil
	}

	// Under this second lock, whoever holds the first has written host.json. So an
	// address that is read here is never a dead host's, whose port may have passed
	// to another home's server.
	starting := flock.New(filepath.Join(h.dir, "start.lock"))
	if _, err := starting.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return "", err
	}
	defer starting.Close()
	first, err := h.hosting.TryLock()
	if err != nil {
		return "", err
	}
	path := filepath.Join(h.dir, "host.json")
	raw, err := os.ReadFile(path) //nolint:gosec // It is in the user's own home.
	if err == nil {
		err = json.Unmarshal(raw, &h.at)
	}
	if !first {
		return h.at.Server, err
	}

	// The last host's ports are tried first, so that links stay good.
	if h.at, h.stop, err = serve(ctx, h.dir, h.at, h.options); err != nil {
		return "", errors.Join(err, h.hosting.Unlock())
	}
	if raw, err = json.Marshal(h.at); err == nil {
		err = maybe.WriteFile(path, raw, 0o600)
	}
	return h.at.Server, err
}

func (h *host) Dial(ctx context.Context) (net.Conn, error) {
	address, err := h.locate(ctx)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (h *host) Addresses() (server, ui string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.at.Server, h.at.UI
}

func (h *host) Close() (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stop != nil {
		err, h.stop = h.stop(), nil
	}
	h.closed = true
	return errors.Join(err, h.hosting.Close())
}
