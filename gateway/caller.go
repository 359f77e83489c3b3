package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/gateway/internal/rest"
	"github.com/onceward/onceward/store"
)

// caller is who made a request. On a public route only request is set.
type caller struct {
	approval.Person
	tenant  string
	rights  []onceward.Right
	request *http.Request
}

// key is what the limits count by, so that more tokens buy no more.
func (c *caller) key() string { return c.tenant + "\x00" + strings.ToLower(c.Name) }

// may reports a right that the caller lacks. Everyone has the empty right.
func (c *caller) may(right onceward.Right) error {
	if right != "" && !slices.Contains(c.rights, right) {
		return rest.NewProblem(http.StatusForbidden, fmt.Sprintf("the credential of %s lacks the right %q", c.Name, right))
	}
	return nil
}

func unauthorized(format string, args ...any) error {
	return rest.NewProblem(http.StatusUnauthorized, fmt.Sprintf(format, args...))
}

func (g *Gateway) admit(route route, r *http.Request) (*caller, error) {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	if route.public {
		return &caller{request: r}, g.quota.stranger(address)
	}
	who, err := g.authenticate(r)
	if errors.Is(err, onceward.ErrDenied) {
		if limited := g.quota.stranger(address); limited != nil {
			return nil, limited
		}
	}
	if err != nil {
		return nil, err
	}
	if err := g.quota.request(who.key()); err != nil {
		return nil, err
	}
	return who, who.may(route.right)
}

// authenticate verifies the request's bearer token or, only if it has none, its cookie.
func (g *Gateway) authenticate(r *http.Request) (*caller, error) {
	secret, kind := g.readCookie(r, sessionCookie), store.TokenCookie
	if header := r.Header.Get("Authorization"); header != "" {
		scheme, token, _ := strings.Cut(header, " ")
		if !strings.EqualFold(scheme, "Bearer") {
			return nil, unauthorized("send the token as Authorization: Bearer TOKEN")
		}
		secret, kind = strings.TrimSpace(token), store.TokenAPI
	}
	if secret == "" {
		return nil, unauthorized("sign in, or send a token as Authorization: Bearer TOKEN")
	}
	// A JWT has three parts, and an API token two.
	if g.provider != nil && kind == store.TokenAPI && strings.Count(secret, ".") == 2 {
		who, err := g.provider.verify(r.Context(), secret, "")
		if err == nil {
			who.request = r
		}
		return who, err
	}
	token, err := g.client.VerifyToken(r.Context(), secret, kind)
	if err != nil {
		return nil, err
	}
	return &caller{Person: token.Person, tenant: token.Tenant, rights: token.Rights, request: r}, nil
}

// actFor returns a client that signs on the caller's behalf. It puts the gateway's key on
// record in a tenant that has never seen it; one that has revoked it stays so.
func (g *Gateway) actFor(ctx context.Context, who *caller) (*onceward.Client, error) {
	if _, known := g.trusted.Load(who.tenant); !known {
		own := g.client.Signer().Key()
		keys, err := g.client.Keys(ctx)
		if err == nil && !slices.ContainsFunc(keys, func(key approval.Key) bool { return key.ID == own.ID }) {
			err = g.client.TrustKey(ctx, own)
		}
		if err != nil {
			return nil, err
		}
		g.trusted.Store(who.tenant, true)
	}
	return g.client.For(who.Person), nil
}
