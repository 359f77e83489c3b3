package onceward

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/sandbox"
	"github.com/onceward/onceward/internal/seal"
	"github.com/onceward/onceward/store"
)

// Config says where a Client finds Temporal and its store. The zero Config takes
// everything from the environment, and needs an external Temporal.
type Config struct {
	// Home is the data folder. Empty means $ONCEWARD_HOME, or else "onceward" in
	// the user's configuration folder.
	Home string
	// Store is a postgres:// URL. Empty means $ONCEWARD_STORE, or else a SQLite file in the home.
	Store string
	// EncryptionKeys encrypt stored content, Temporal payloads and failure text. They are
	// 32 bytes each, in base64, separated by commas; the first encrypts and all decrypt.
	// Empty means $ONCEWARD_ENCRYPTION_KEYS, or else no encryption.
	EncryptionKeys string
	// Temporal is the server to use. Nil means what TEMPORAL_ADDRESS or the
	// Temporal profile names.
	Temporal *client.Options
	// Embed hosts Temporal when nothing names a server. Pass embedded.Start; a
	// program that leaves it nil does not link the server.
	Embed func(ctx context.Context, home string) (Host, error)
	// UI is the address of an external Temporal's web UI. Empty means
	// $ONCEWARD_UI_URL or, for a server on loopback, its port plus 1000, where
	// "temporal server start-dev" puts it.
	UI string
	// Key is the name of a key in the home, or the path of a key file, that signs
	// messages and decisions. Empty means $ONCEWARD_KEY, or else the key named
	// after the local user. On the embedded Temporal that key is made and trusted
	// at the first start.
	Key string
	// Logger takes warnings and errors. Nil means standard error.
	Logger *slog.Logger
	// Sandbox is set by package oncewardtest.
	Sandbox *sandbox.Env
}

// Host is a Temporal server that runs in this process, or in another that shares
// the home.
type Host interface {
	// Dial connects to the server. If its process has gone, this one takes over.
	Dial(ctx context.Context) (net.Conn, error)
	// Addresses returns the server's host:port, and the URL of its web UI.
	Addresses() (server, ui string)
	Close() error
}

// Client starts, follows and decides sessions. It is safe for concurrent use.
// Its methods act for the tenant of their context: see [WithTenant].
type Client struct {
	*connection
	signer *approval.Signer
	// speaksFor is who the signer signs on behalf of, if anyone.
	speaksFor *approval.Person
}

// connection is what a Client shares with those that As derives from it.
type connection struct {
	home     string
	store    *store.Store
	temporal client.Client
	options  client.Options
	host     Host
	ui       string
	logger   *slog.Logger
	now      func() time.Time
	sandbox  *sandbox.Env
	keys     *seal.Keys
	// history decodes payloads outside a task, where a missing key is an error like any other.
	history converter.DataConverter
	// noAttributes is set once the namespace has refused our search attributes.
	noAttributes atomic.Bool
}

// WithTenant returns a context in which a Client acts for the given tenant, and
// can reach no other's sessions, interrupts or keys.
func WithTenant(ctx context.Context, tenant string) context.Context {
	return store.WithTenant(ctx, tenant)
}

// Connect opens the store, and connects to Temporal or starts it.
func Connect(ctx context.Context, config Config) (_ *Client, err error) {
	c := &Client{connection: &connection{logger: config.Logger, now: time.Now, sandbox: config.Sandbox, ui: cmp.Or(config.UI, os.Getenv("ONCEWARD_UI_URL"))}}
	if c.logger == nil {
		c.logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Close())
		}
	}()
	if c.sandbox != nil {
		c.temporal, c.now, c.options.DataConverter = c.sandbox.Temporal, c.sandbox.Now, converter.GetDefaultDataConverter()
		c.store, err = store.Open(ctx, store.Memory, nil)
		return c, err
	}
	if c.home, err = makeHome(config.Home); err != nil {
		return nil, errorf(ErrInvalid, "the home folder cannot be used: %w", err)
	}
	if c.keys, err = seal.Parse(cmp.Or(config.EncryptionKeys, os.Getenv("ONCEWARD_ENCRYPTION_KEYS"))); err != nil {
		return nil, errorf(ErrInvalid, "%w", err)
	}
	location := cmp.Or(config.Store, os.Getenv("ONCEWARD_STORE"))
	if location != "" && !store.IsPostgres(location) {
		return nil, errorf(ErrInvalid, "the store must be a postgres:// URL; leave ONCEWARD_STORE unset for SQLite")
	}
	if c.store, err = store.Open(ctx, cmp.Or(location, filepath.Join(c.home, "onceward.db")), c.keys); err != nil {
		if location == "" {
			err = blameHome(c.home, err)
		}
		return nil, err
	}
	if err := c.dial(ctx, config); err != nil {
		return nil, err
	}
	if c.signer, err = c.findSigner(ctx, cmp.Or(config.Key, os.Getenv("ONCEWARD_KEY"))); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *connection) dial(ctx context.Context, config Config) (err error) {
	if config.Temporal != nil {
		c.options = *config.Temporal
	} else if c.options, err = envconfig.LoadDefaultClientOptions(); err != nil {
		return errorf(ErrInvalid, "the Temporal configuration is not valid: %w", err)
	}
	if c.options.HostPort == "" {
		if config.Embed == nil {
			return errorf(ErrInvalid, "no Temporal server is configured: set TEMPORAL_ADDRESS, or set Config.Embed to embedded.Start")
		}
		if c.options.Namespace != "" && c.options.Namespace != client.DefaultNamespace || c.options.Credentials != nil {
			return errorf(ErrInvalid, "a Temporal namespace or API key is configured without an address: set TEMPORAL_ADDRESS")
		}
		if c.host, err = config.Embed(ctx, c.home); err != nil {
			return blameHome(c.home, err)
		}
		c.options.HostPort = "passthrough:///embedded"
		c.options.ConnectionOptions.DialOptions = append(slices.Clip(c.options.ConnectionOptions.DialOptions),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return c.host.Dial(ctx) }),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, MaxDelay: time.Second},
				MinConnectTimeout: 30 * time.Second,
			}))
	}
	c.options.Namespace = cmp.Or(c.options.Namespace, client.DefaultNamespace)
	if c.options.DataConverter == nil {
		c.options.DataConverter = converter.GetDefaultDataConverter()
	}
	c.encrypt()
	if c.options.Logger == nil {
		c.options.Logger = log.NewStructuredLogger(c.logger)
	}
	// Lazy, so that what only reads the store works while Temporal is down.
	c.temporal, err = client.NewLazyClient(c.options)
	return err
}

// Close releases the connections, and stops Temporal if this process hosts it.
// Stop the client's workers first.
func (c *Client) Close() (err error) {
	if c.temporal != nil {
		c.temporal.Close()
	}
	if c.host != nil {
		err = c.host.Close()
	}
	if c.store != nil {
		err = errors.Join(err, c.store.Close())
	}
	return err
}

// Temporal returns the Temporal client, for the application's own workflows.
func (c *Client) Temporal() client.Client { return c.temporal }

// Embedded reports whether Temporal is the embedded one.
func (c *Client) Embedded() bool { return c.host != nil }

// Addresses returns Temporal's host:port and, if it is known, the URL of its UI.
func (c *Client) Addresses() (server, ui string) {
	if c.host != nil {
		return c.host.Addresses()
	}
	host, port, _ := net.SplitHostPort(c.options.HostPort)
	if n, err := strconv.Atoi(port); c.ui == "" && err == nil && (host == "localhost" || net.ParseIP(host).IsLoopback()) {
		return c.options.HostPort, "http://" + net.JoinHostPort(host, strconv.Itoa(n+1000))
	}
	return c.options.HostPort, c.ui
}

// Namespace returns the Temporal namespace.
func (c *Client) Namespace() string { return c.options.Namespace }

func (c *Client) workflowURL(workflowID string) string {
	_, ui := c.Addresses()
	if ui == "" {
		return ""
	}
	link, _ := url.JoinPath(ui, "namespaces", url.PathEscape(c.options.Namespace), "workflows", url.PathEscape(workflowID))
	return link
}
