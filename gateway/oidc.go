package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/gateway/internal/rest"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/store"
)

// OIDC describes an OpenID Connect provider. Browsers sign in by the code flow with PKCE,
// whose redirect URI is Config.URL and a slash. Programs send an ID token as a bearer token.
type OIDC struct {
	Issuer   string
	ClientID string
	// ClientSecret is empty for a public client.
	ClientSecret string
	// Scopes are asked for beside "openid". Empty means "email" and "profile".
	Scopes []string
	// NameClaim holds the name by which policies know a person, so people must not be able
	// to choose it. Empty means "email", which counts only with "email_verified".
	NameClaim string
	// GroupsClaim holds a person's groups. Empty means "groups".
	GroupsClaim string
	// TenantClaim holds a person's tenant. Empty means that all are in the default tenant.
	TenantClaim string
	// Users get the right to use sessions, and Approvers the right to approve. Each names
	// people, groups as "group:finance", or "*" for all whom the provider knows. Whoever is
	// in neither cannot sign in.
	Users, Approvers []string
}

const (
	everyone = "*"
	// flowLife is how long a person has to sign in at the provider.
	flowLife        = 10 * time.Minute
	providerTimeout = 10 * time.Second
)

type provider struct {
	OIDC
	http     *http.Client
	oauth    oauth2.Config
	verifier *oidc.IDTokenVerifier
}

func newProvider(ctx context.Context, config OIDC, url string) (*provider, error) {
	named := slices.Concat(config.Users, config.Approvers)
	switch {
	case config.Issuer == "" || config.ClientID == "" || url == "":
		return nil, errors.New("OIDC needs an issuer, a client ID and the gateway's public URL")
	case len(named) == 0:
		return nil, errors.New(`OIDC admits nobody: name users or approvers, such as group:finance, or "*" for all whom the provider knows`)
	}
	if err := approval.CheckApprovers(slices.DeleteFunc(named, func(name string) bool { return name == everyone })); err != nil {
		return nil, err
	}
	config.NameClaim, config.GroupsClaim = cmp.Or(config.NameClaim, "email"), cmp.Or(config.GroupsClaim, "groups")
	if len(config.Scopes) == 0 {
		config.Scopes = []string{"email", "profile"}
	}
	client := &http.Client{Timeout: providerTimeout}
	discovered, err := oidc.NewProvider(oidc.ClientContext(ctx, client), config.Issuer)
	if err != nil {
		return nil, fmt.Errorf("the OIDC issuer %s: %w", config.Issuer, err)
	}
	return &provider{
		OIDC: config, http: client, verifier: discovered.Verifier(&oidc.Config{ClientID: config.ClientID}),
		oauth: oauth2.Config{
			ClientID: config.ClientID, ClientSecret: config.ClientSecret, Endpoint: discovered.Endpoint(),
			RedirectURL: url + "/", Scopes: append([]string{oidc.ScopeOpenID}, config.Scopes...),
		},
	}, nil
}

// verify checks an ID token and, unless that is empty, its nonce.
func (p *provider) verify(ctx context.Context, raw, nonce string) (*caller, error) {
	token, err := p.verifier.Verify(ctx, raw)
	var claims map[string]any
	if err != nil || token.Claims(&claims) != nil || nonce != "" && token.Nonce != nonce {
		return nil, unauthorized("the ID token is expired, or not valid for this gateway")
	}
	return p.identify(claims)
}

// identify says who verified claims stand for, and what that person may do.
func (p *provider) identify(claims map[string]any) (*caller, error) {
	who := &caller{tenant: store.DefaultTenant}
	if who.Name, _ = claims[p.NameClaim].(string); approval.CheckName(who.Name) != nil {
		return nil, unauthorized("the ID token's claim %q is missing, or is not a name", p.NameClaim)
	}
	if verified, _ := claims["email_verified"].(bool); p.NameClaim == "email" && !verified {
		return nil, unauthorized("the provider has not verified the address %s", who.Name)
	}
	if p.TenantClaim != "" {
		if who.tenant, _ = claims[p.TenantClaim].(string); approval.CheckName(who.tenant) != nil {
			return nil, unauthorized("the ID token's claim %q is missing, or is not a tenant", p.TenantClaim)
		}
	}
	groups, isList := claims[p.GroupsClaim].([]any)
	if !isList {
		groups = []any{claims[p.GroupsClaim]}
	}
	for _, group := range groups {
		// No policy can name any other.
		if name, _ := group.(string); approval.CheckName(name) == nil {
			who.Groups = append(who.Groups, name)
		}
	}
	grant := func(right onceward.Right, holders []string) {
		if slices.Contains(holders, everyone) || (approval.Requirement{Approvers: holders}).Admits(who.Person) {
			who.rights = append(who.rights, right)
		}
	}
	grant(onceward.RightApprove, p.Approvers)
	if grant(onceward.RightUse, p.Users); len(who.rights) == 0 {
		return nil, rest.NewProblem(http.StatusForbidden, who.Name+" is neither a user nor an approver here")
	}
	return who, nil
}

// flow is one browser's attempt to sign in. It is the PKCE verifier, which only that browser
// holds, and from which the state and the nonce are derived.
type flow string

func (f flow) state() string { return jsonx.Hash([]byte("state " + f)) }
func (f flow) nonce() string { return jsonx.Hash([]byte("nonce " + f)) }

type (
	redirect struct {
		URL string `json:"url"`
	}
	started struct {
		Cookie http.Cookie `header:"Set-Cookie"`
		Body   redirect
	}
	callback struct {
		Code  string `json:"code"`
		State string `json:"state"`
	}
)

// The provider sends the browser back to the page, which posts the code. So no GET signs in.
func (g *Gateway) oidcRoutes() {
	p := g.provider
	handle(g, route{id: "startOIDC", pattern: "POST /auth/oidc/start", summary: "Begin to sign in at the provider", public: true},
		func(_ context.Context, who *caller, _ *struct{}) (*started, error) {
			f := flow(oauth2.GenerateVerifier())
			url := p.oauth.AuthCodeURL(f.state(), oidc.Nonce(f.nonce()), oauth2.S256ChallengeOption(string(f)))
			return &started{g.cookie(who.request, flowCookie, string(f), flowLife), redirect{url}}, nil
		})

	handle(g, route{id: "finishOIDC", pattern: "POST /auth/oidc/finish", summary: "Exchange the provider's code for a cookie", public: true},
		func(ctx context.Context, browser *caller, in *body[callback]) (*setCookie, error) {
			f := flow(g.readCookie(browser.request, flowCookie))
			if f == "" || in.Body.State != f.state() {
				return nil, unauthorized("this sign-in began in another browser, or too long ago; start again")
			}
			tokens, err := p.oauth.Exchange(oidc.ClientContext(ctx, p.http), in.Body.Code, oauth2.VerifierOption(string(f)))
			if err != nil {
				g.config.Logger.Warn("The OIDC provider did not exchange a code.", "error", err)
				return nil, unauthorized("the provider did not confirm the sign-in; start again")
			}
			raw, _ := tokens.Extra("id_token").(string)
			who, err := p.verify(ctx, raw, f.nonce())
			if err != nil {
				return nil, err
			}
			secret, _, err := g.client.NewToken(onceward.WithTenant(ctx, who.tenant),
				onceward.Grant{Person: who.Person, Rights: who.rights, Life: cookieLife, Kind: store.TokenCookie})
			return g.signedIn(browser, secret), err
		})
}
