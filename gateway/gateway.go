// Package gateway serves Onceward over HTTP: a JSON API with event streams, an AG-UI
// endpoint, and the inbox page on which people decide.
//
// Every route that serves data needs a credential, which alone says who is calling and in
// which tenant. The gateway signs messages and decisions on that person's behalf.
package gateway

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/gateway/internal/rest"
)

// Config describes a gateway. The zero Config serves the inbox to holders of API tokens,
// and takes no messages.
type Config struct {
	// Agents names the agents that it starts, forks and writes to sessions of.
	Agents []string
	// Signer signs on behalf of the people whom the gateway has verified. An agent takes its
	// word only if its name is among Agent.Gateways. Nil means the home's key named
	// onceward.DefaultGateway, which is made if there is none.
	Signer *approval.Signer
	// URL is where browsers reach the gateway, with the path that it is mounted at. OIDC
	// needs it, and with https cookies are marked Secure. Empty means unknown.
	URL string
	// OIDC lets people sign in with an identity provider. Nil means tokens only.
	OIDC *OIDC
	// Origins lists the other sites, as in "https://chat.example.com", whose pages may call
	// the API with a bearer token. No other site can ever use the cookie.
	Origins []string
	Limits  Limits
	// Logger takes the errors that callers are not shown. Nil means slog.Default.
	Logger *slog.Logger
}

// Gateway is an http.Handler. To mount it below the root, use http.StripPrefix.
type Gateway struct {
	config Config
	// client signs with the gateway's key.
	client   *onceward.Client
	provider *provider
	quota    *quota
	mux      *http.ServeMux
	api      huma.API
	csrf     *http.CrossOriginProtection
	// trusted holds the tenants that are known to have the gateway's key on record.
	trusted sync.Map

	open  context.Context
	close context.CancelFunc
}

// New returns a gateway to the client's sessions. With OIDC it contacts the provider.
func New(ctx context.Context, client *onceward.Client, config Config) (_ *Gateway, err error) {
	config.URL, config.Logger = strings.TrimSuffix(config.URL, "/"), cmp.Or(config.Logger, slog.Default())
	g := &Gateway{config: config, mux: http.NewServeMux(), csrf: http.NewCrossOriginProtection()}
	if err := g.configure(ctx); err != nil {
		return nil, fmt.Errorf("%w gateway configuration: %w", onceward.ErrInvalid, err)
	}
	if config.Signer == nil {
		if config.Signer, err = client.GatewayKey(ctx, onceward.DefaultGateway); err != nil {
			return nil, err
		}
	}
	g.client = client.As(config.Signer)
	g.open, g.close = context.WithCancel(context.Background())

	g.api = newAPI(g.mux, config.URL)
	g.signInRoutes()
	g.sessionRoutes()
	g.streamRoutes()
	g.interruptRoutes()
	g.artifactRoute()
	g.aguiRoute()
	return g, g.publicRoutes()
}

func (g *Gateway) configure(ctx context.Context) (err error) {
	if g.config.URL != "" {
		u, err := url.Parse(g.config.URL)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" || u.Fragment != "" {
			return fmt.Errorf("%q is not a URL such as https://agents.example.com", g.config.URL)
		}
		if err := g.csrf.AddTrustedOrigin(u.Scheme + "://" + u.Host); err != nil {
			return err
		}
	}
	for _, origin := range g.config.Origins {
		if u, err := url.Parse(origin); err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host {
			return fmt.Errorf("%q is not an origin such as https://chat.example.com", origin)
		}
	}
	if g.quota, err = newQuota(g.config.Limits); err == nil && g.config.OIDC != nil {
		g.provider, err = newProvider(ctx, *g.config.OIDC, g.config.URL)
	}
	return err
}

// Close ends the open streams, whose clients then resume them elsewhere. Pass it to
// http.Server.RegisterOnShutdown, or Shutdown will wait for them.
func (g *Gateway) Close() { g.close() }

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", inertPolicy)
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")

	// A listed origin is never allowed credentials, and a bearer token displaces the cookie.
	listed := slices.Contains(g.config.Origins, r.Header.Get("Origin")) && strings.HasPrefix(r.URL.Path, "/v1/")
	if listed {
		header.Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
		header.Set("Access-Control-Expose-Headers", "Retry-After, "+rest.MediaTypeHeader)
	}
	switch {
	case listed && r.Method == http.MethodOptions:
		header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
		header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Idempotency-Key, Last-Event-ID")
		w.WriteHeader(http.StatusNoContent)
	case (!listed || r.Header.Get("Authorization") == "") && g.csrf.Check(r) != nil:
		writeProblem(w, rest.NewProblem(http.StatusForbidden, "the request comes from another site"))
	default:
		g.mux.ServeHTTP(w, r)
	}
}
