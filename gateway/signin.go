package gateway

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/gateway/internal/rest"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/store"
)

const (
	// LinkLife is how long a sign-in link waits to be used.
	LinkLife = time.Hour
	// cookieLife is how long a browser stays signed in.
	cookieLife = 12 * time.Hour

	sessionCookie = "onceward"
	flowCookie    = "onceward-oidc"
)

// Link returns the address at which a token of the kind store.TokenLink signs a browser in.
// The secret is in the fragment, so that it reaches no log, and opening it uses nothing up.
func Link(url, secret string) string { return strings.TrimSuffix(url, "/") + "/#sign-in=" + secret }

// cookie returns a cookie that scripts cannot read and other sites cannot send. With no
// value it removes the cookie. Its name tells apart gateways on one host's several ports.
func (g *Gateway) cookie(r *http.Request, name, value string, life time.Duration) http.Cookie {
	cookie := http.Cookie{ //nolint:gosec // Secure is set wherever there is TLS.
		Name: name + "-" + jsonx.Hash([]byte(r.Host))[:8], Value: value, Path: "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: r.TLS != nil || strings.HasPrefix(g.config.URL, "https:"),
	}
	if cookie.Secure {
		cookie.Name = "__Host-" + cookie.Name
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	return cookie
}

func (g *Gateway) readCookie(r *http.Request, name string) string {
	if cookie, err := r.Cookie(g.cookie(r, name, "", 0).Name); err == nil {
		return cookie.Value
	}
	return ""
}

type setCookie struct {
	Cookie http.Cookie `header:"Set-Cookie"`
}

func (g *Gateway) signedIn(who *caller, secret string) *setCookie {
	return &setCookie{g.cookie(who.request, sessionCookie, secret, cookieLife)}
}

type (
	methods struct {
		OIDC bool `json:"oidc"`
	}
	credential struct {
		Token string `json:"token" doc:"The secret of a sign-in link, or an API token."`
	}
)

func (g *Gateway) signInRoutes() {
	handle(g, route{id: "getIdentity", pattern: "GET /v1/me", summary: "Say who the credential stands for"},
		func(_ context.Context, who *caller, _ *struct{}) (*body[rest.Identity], error) {
			return respond(rest.Identity{Person: who.Person, Tenant: who.tenant, Rights: who.rights, Agents: append([]string{}, g.config.Agents...)}, nil)
		})

	handle(g, route{id: "getSignInMethods", pattern: "GET /auth/methods", summary: "Say how a browser can sign in", public: true},
		func(context.Context, *caller, *struct{}) (*body[methods], error) {
			return respond(methods{OIDC: g.provider != nil}, nil)
		})

	handle(g, route{id: "signIn", pattern: "POST /auth/sign-in", summary: "Exchange a token for a cookie", public: true},
		func(ctx context.Context, who *caller, in *body[credential]) (*setCookie, error) {
			secret, err := g.client.RedeemToken(ctx, strings.TrimSpace(in.Body.Token), cookieLife)
			return g.signedIn(who, secret), err
		})

	handle(g, route{id: "signOut", pattern: "POST /auth/sign-out", summary: "Revoke the cookie", public: true},
		func(ctx context.Context, who *caller, _ *struct{}) (*setCookie, error) {
			token, err := g.client.VerifyToken(ctx, g.readCookie(who.request, sessionCookie), store.TokenCookie)
			if err == nil {
				_, err = g.client.RevokeToken(onceward.WithTenant(ctx, token.Tenant), token.ID)
			}
			if errors.Is(err, onceward.ErrDenied) || errors.Is(err, onceward.ErrNotFound) {
				err = nil
			}
			return g.signedIn(who, ""), err
		})

	if g.provider != nil {
		g.oidcRoutes()
	}
}
