package gateway_test

import (
	"crypto/rand"
	"crypto/rsa"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/gateway"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/models/scripted"
	"github.com/onceward/onceward/store"
)

type claims = map[string]any

// provider is an OIDC provider on loopback, at which erin is always signed in.
type provider struct {
	*httptest.Server
	t      testing.TB
	tenant string
	key    *rsa.PrivateKey
	// asked holds the query that each unused code was given for.
	asked sync.Map
}

// withOIDC makes the site trust a new provider.
func (s *site) withOIDC() *provider {
	p := newProvider(s.T, store.Tenant(s.Ctx))
	s.config.OIDC = &gateway.OIDC{Issuer: p.URL, ClientID: "inbox", TenantClaim: "org", Users: []string{"group:staff"}, Approvers: []string{"group:finance"}}
	s.replace()
	return p
}

func newProvider(t testing.TB, tenant string) *provider {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	mux := http.NewServeMux()
	p := &provider{Server: httptest.NewServer(mux), t: t, tenant: tenant, key: key}
	t.Cleanup(p.Close)
	serve := func(pattern string, answer func(*http.Request) any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(jsonx.Must(answer(r)))
		})
	}
	serve("/.well-known/openid-configuration", func(*http.Request) any {
		return claims{"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token", "jwks_uri": p.URL + "/keys"}
	})
	serve("/keys", func(*http.Request) any { return jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: &key.PublicKey}}} })
	serve("/token", func(r *http.Request) any {
		asked, _ := p.asked.LoadAndDelete(r.FormValue("code"))
		query, _ := asked.(url.Values)
		if query.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
			return claims{"error": "invalid_grant"}
		}
		return claims{"access_token": "unused", "token_type": "Bearer", "id_token": p.token(claims{"nonce": query.Get("nonce")})}
	})
	mux.HandleFunc("/authorize", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?code="+p.authorize(r.URL.Query())+"&state="+r.FormValue("state"), http.StatusFound)
	})
	return p
}

func (p *provider) authorize(query url.Values) (code string) {
	code = rand.Text()
	p.asked.Store(code, query)
	return code
}

// token returns erin's ID token, with some claims changed.
func (p *provider) token(changes claims) string {
	all := claims{
		"iss": p.URL, "aud": "inbox", "sub": "1", "exp": time.Now().Add(time.Hour).Unix(), "org": p.tenant,
		"email": "erin@example.com", "email_verified": true, "groups": []string{"finance", "not a name"},
	}
	maps.Copy(all, changes)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: p.key}, nil)
	assert.NoError(p.t, err)
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	assert.NoError(p.t, err)
	return token
}

func TestAnIDTokenIsACredential(t *testing.T) {
	s := newSite(t, refund, scripted.Echo())
	stranger, p, ask := s.withOIDC(), s.withOIDC(), s.waiting()
	for name, token := range map[string]string{
		"expired": p.token(claims{"exp": 1}), "for another client": p.token(claims{"aud": "other"}), "from another issuer": p.token(claims{"iss": stranger.URL}),
		"signed by another": stranger.token(claims{"iss": p.URL}), "unverified": p.token(claims{"email_verified": false}),
		"no tenant": p.token(claims{"org": nil}), "no right": p.token(claims{"groups": nil}), "only a user": p.token(claims{"groups": "staff"}),
	} {
		_, err := s.remote(token).Decide(s.Ctx, approval.Approve(ask.ID))
		assert.ErrorIs(t, err, onceward.ErrDenied, name)
	}
	_, err := s.remote(p.token(claims{"org": "other"})).Decide(s.Ctx, approval.Approve(ask.ID))
	require.ErrorIs(t, err, onceward.ErrNotFound)

	receipt, err := s.remote(p.token(nil)).Decide(s.Ctx, approval.Approve(ask.ID))
	require.NoError(t, err)
	assert.True(t, receipt.Accepted, receipt.Reason)
	assert.Equal(t, []string{"erin@example.com", "gateway"}, []string{receipt.By, receipt.Via})
}

func TestTheCodeFlowIsBoundToOneBrowser(t *testing.T) {
	s := newSite(t)
	p := s.withOIDC()
	begin := func() (cookie string, query url.Values) {
		started := s.do("POST /auth/oidc/start", "")
		address, err := url.Parse(decode[struct{ URL string }](t, started.body).URL)
		require.NoError(t, err)
		return started.cookie(), address.Query()
	}
	finish := func(cookie, code, state string) response {
		return s.do("POST /auth/oidc/finish", string(jsonx.Must(claims{"code": code, "state": state})), "Cookie", cookie)
	}
	cookie, query := begin()
	otherCookie, otherQuery := begin()
	state, replayed := query.Get("state"), maps.Clone(query)
	replayed.Set("nonce", otherQuery.Get("nonce"))
	for name, got := range map[string]response{
		"no cookie": finish("", p.authorize(query), state), "another browser": finish(otherCookie, p.authorize(query), state),
		"another's code": finish(cookie, p.authorize(otherQuery), state), "another nonce": finish(cookie, p.authorize(replayed), state),
	} {
		assert.Equal(t, http.StatusUnauthorized, got.status, name)
	}
	me := s.do("GET /v1/me", "", "Cookie", finish(cookie, p.authorize(query), state).cookie())
	assert.Contains(t, me.body, `"name":"erin@example.com","groups":["finance"]`)
	assert.Contains(t, me.body, `"rights":["approve"]`)

	s.config.OIDC.Users, s.config.OIDC.Approvers = nil, nil
	_, err := gateway.New(s.Ctx, s.Client, s.config)
	assert.ErrorContains(t, err, "admits nobody")
}
