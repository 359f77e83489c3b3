package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/gateway"
	"github.com/onceward/onceward/internal/cli"
	"github.com/onceward/onceward/store"
)

// httpDrain is how long requests may take to finish once the worker is stopped.
const httpDrain = 15 * time.Second

type httpOptions struct {
	address, key string
	gateway      gateway.Config
	oidc         gateway.OIDC
}

func (o *httpOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.address, "http", "", "serve the API and the inbox at this `address`, such as 127.0.0.1:8080")
	flags.StringVar(&o.gateway.URL, "public-url", "", "the `URL` at which browsers reach it (default: from --http)")
	flags.StringVar(&o.key, "gateway-key", onceward.DefaultGateway, "the `name` of the key that signs on people's behalf; it is made if the home has none")
	flags.StringSliceVar(&o.gateway.Origins, "allow-origin", nil, "another `origin` whose pages may call the API with a token; repeat for more")
	flags.IntVar(&o.gateway.Limits.Rate, "http-rate", 0, "how many requests a second one person may make (default 100)")
	flags.IntVar(&o.gateway.Limits.Streams, "http-streams", 0, "how many streams may be open (default 4096)")
	flags.IntVar(&o.gateway.Limits.StreamsPerPerson, "http-streams-per-person", 0, "how many of them one person may hold (default 1024)")
	flags.StringVar(&o.oidc.Issuer, "oidc-issuer", "", "the `URL` of an OIDC provider; the client secret, if any, is $ONCEWARD_OIDC_SECRET")
	flags.StringVar(&o.oidc.ClientID, "oidc-client", "", "the OIDC client's `ID`")
	flags.StringSliceVar(&o.oidc.Users, "oidc-users", nil, "`who` may use sessions: names, group:NAME or *")
	flags.StringSliceVar(&o.oidc.Approvers, "oidc-approvers", nil, "`who` may approve: names, group:NAME or *")
	flags.StringSliceVar(&o.oidc.Scopes, "oidc-scopes", nil, "the `scopes` to ask for beside openid (default email,profile)")
	flags.StringVar(&o.oidc.NameClaim, "oidc-name-claim", "", "the `claim` that holds a person's name (default email)")
	flags.StringVar(&o.oidc.GroupsClaim, "oidc-groups-claim", "", "the `claim` that holds their groups (default groups)")
	flags.StringVar(&o.oidc.TenantClaim, "oidc-tenant-claim", "", "the `claim` that holds their tenant (default: one tenant)")
	cmd.MarkFlagsRequiredTogether("oidc-issuer", "oidc-client")
}

// listen binds the address, if there is one, so that a mistake in it shows before any work.
func (o *httpOptions) listen(ctx context.Context) (net.Listener, error) {
	if o.address == "" {
		if o.oidc.Issuer != "" || o.gateway.URL != "" {
			return nil, cli.UsageError("--oidc-issuer and --public-url need --http")
		}
		return nil, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.address)
	if err != nil {
		return nil, cli.UsageError("--http: %v", err)
	}
	return listener, nil
}

// site is the worker's HTTP server.
type site struct {
	// URL is where it is reached, and SignIn the local user's one-time link, if there is one.
	URL, SignIn string
	server      *http.Server
}

// routes is all that the worker serves.
func routes(gate *gateway.Gateway) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("/", gate)
	return mux
}

// serve serves the agents on the listener. It calls fail if that stops of its own accord.
func (o *httpOptions) serve(ctx context.Context, listener net.Listener, client *onceward.Client, agents []string, fail func(error)) (_ *site, err error) {
	config := o.gateway
	config.Agents, config.URL = agents, cmp.Or(config.URL, localURL(listener.Addr()))
	if o.oidc.Issuer != "" {
		o.oidc.ClientSecret, config.OIDC = os.Getenv("ONCEWARD_OIDC_SECRET"), &o.oidc
	}
	if config.Signer, err = client.GatewayKey(ctx, o.key); err != nil {
		return nil, err
	}
	gate, err := gateway.New(ctx, client, config)
	if err != nil {
		return nil, err
	}
	s := &site{URL: config.URL, server: &http.Server{
		Handler: routes(gate), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}}
	if client.Embedded() {
		if s.SignIn, err = signInLink(ctx, client, config.URL); err != nil {
			return nil, err
		}
	}
	s.server.RegisterOnShutdown(gate.Close)
	go func() {
		if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			fail(fmt.Errorf("the HTTP server: %w", err))
		}
	}()
	return s, nil
}

// localURL is where a browser on this machine reaches the address.
func localURL(address net.Addr) string {
	if tcp, ok := address.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return "http://localhost:" + strconv.Itoa(tcp.Port)
	}
	return "http://" + address.String()
}

// signInLink signs a browser in as the owner of the client's key, with that key's groups.
func signInLink(ctx context.Context, client *onceward.Client, url string) (string, error) {
	keys, err := client.Keys(ctx)
	if err != nil {
		return "", err
	}
	own := client.Signer().Key()
	if at := slices.IndexFunc(keys, func(key approval.Key) bool { return key.ID == own.ID }); at >= 0 {
		own = keys[at]
	}
	if !own.RevokedAt.IsZero() {
		return "", nil
	}
	secret, _, err := client.NewToken(ctx, onceward.Grant{
		Person: own.Person, Rights: []onceward.Right{onceward.RightUse, onceward.RightApprove}, Life: gateway.LinkLife, Kind: store.TokenLink,
	})
	return gateway.Link(url, secret), err
}

// stop ends the streams, and lets other requests finish.
func (s *site) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), httpDrain)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		_ = s.server.Close()
	}
}
