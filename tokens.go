package onceward

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/store"
)

// Token describes a credential for a gateway.
type Token = store.Token

// Right is something that a token allows.
type Right = store.Right

// The rights. Either lets its holder read the tenant's sessions and interrupts.
const (
	RightUse     = store.RightUse
	RightApprove = store.RightApprove
)

// DefaultTokenLife is how long a token lasts unless its Grant says otherwise.
const DefaultTokenLife = 90 * 24 * time.Hour

// A secret is the prefix, the tenant in base64, a dot and 128 random bits.
const (
	tokenPrefix = "ow_"
	tokenIDSize = 16
)

// ErrDenied is the kind of error for a credential that is missing or not valid, or
// that lacks a right.
var ErrDenied = errors.New("denied")

var errBadToken = errorf(ErrDenied, "the token is unknown, expired, revoked or used up")

// Grant says whom a token stands for, and what it allows.
type Grant struct {
	approval.Person
	// Rights needs at least one entry.
	Rights []Right
	// Life is how long the token lasts. Zero means DefaultTokenLife.
	Life time.Duration
	// Kind is store.TokenAPI if it is empty.
	Kind store.TokenKind
}

func (g Grant) check() error {
	for _, name := range append([]string{g.Name}, g.Groups...) {
		if err := approval.CheckName(name); err != nil {
			return errorf(ErrInvalid, "%w", err)
		}
	}
	switch {
	case len(g.Rights) == 0 || slices.ContainsFunc(g.Rights, func(r Right) bool { return r != RightUse && r != RightApprove }):
		return errorf(ErrInvalid, "a token's rights are %q, %q or both", RightUse, RightApprove)
	case g.Life < 0:
		return errorf(ErrInvalid, "a token's life must be positive")
	}
	return nil
}

// NewToken makes a token for the context's tenant. Its secret cannot be had again.
func (c *Client) NewToken(ctx context.Context, grant Grant) (secret string, token *Token, err error) {
	if err := grant.check(); err != nil {
		return "", nil, err
	}
	token = &Token{
		Kind: cmp.Or(grant.Kind, store.TokenAPI), Tenant: store.Tenant(ctx), Person: grant.Person,
		Rights: slices.Compact(slices.Sorted(slices.Values(grant.Rights))), ExpiresAt: c.now().UTC().Add(cmp.Or(grant.Life, DefaultTokenLife)),
	}
	err = c.store.Update(ctx, "", func(tx *store.Tx) error {
		secret = c.mint(tx, *token)
		token = withoutHash(tx.Token(tokenID(secret)))
		return nil
	})
	return secret, token, err
}

// mint stores a token like the given one under a new secret.
func (c *Client) mint(tx *store.Tx, token Token) (secret string) {
	secret = tokenPrefix + base64.RawURLEncoding.EncodeToString([]byte(token.Tenant)) + "." + rand.Text()
	token.ID, token.Hash, token.CreatedAt = tokenID(secret), jsonx.Hash([]byte(secret)), c.now().UTC()
	tx.PruneTokens(token.CreatedAt)
	tx.PutToken(&token)
	return secret
}

func tokenID(secret string) string { return jsonx.Hash([]byte(secret))[:tokenIDSize] }

func withoutHash(token *Token) *Token {
	if token != nil {
		token.Hash = ""
	}
	return token
}

// VerifyToken returns the valid token of one of the kinds that has this secret, or else
// ErrDenied. The secret names its tenant, so the context's is ignored.
func (c *Client) VerifyToken(ctx context.Context, secret string, kinds ...store.TokenKind) (*Token, error) {
	rest, ours := strings.CutPrefix(secret, tokenPrefix)
	encoded, _, _ := strings.Cut(rest, ".")
	tenant, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ours || err != nil || checkID("tenant", string(tenant)) != nil {
		return nil, errBadToken
	}
	token, err := store.Read(WithTenant(ctx, string(tenant)), c.store, "", func(tx *store.Tx) *Token {
		token := tx.Token(tokenID(secret))
		if token != nil && token.Parent != "" {
			if parent := tx.Token(token.Parent); parent == nil || !parent.Valid(c.now()) {
				return nil
			}
		}
		return token
	})
	switch {
	case err != nil:
		return nil, err
	case token == nil || subtle.ConstantTimeCompare([]byte(token.Hash), []byte(jsonx.Hash([]byte(secret)))) != 1:
		return nil, errBadToken
	case !token.Valid(c.now()) || !slices.Contains(kinds, token.Kind):
		return nil, errBadToken
	}
	return withoutHash(token), nil
}

// RedeemToken gives a cookie's secret for that of a link, which it uses up, or of an API
// token, which the cookie cannot outlive. The cookie has the same person and rights.
func (c *Client) RedeemToken(ctx context.Context, secret string, life time.Duration) (cookie string, err error) {
	token, err := c.VerifyToken(ctx, secret, store.TokenLink, store.TokenAPI)
	if err != nil {
		return "", err
	}
	err = c.store.Update(WithTenant(ctx, token.Tenant), "", func(tx *store.Tx) error {
		next := *token
		next.Kind, next.ExpiresAt = store.TokenCookie, c.now().UTC().Add(life)
		if token.Kind == store.TokenAPI {
			next.Parent = token.ID
		} else if !tx.TakeToken(token.ID) {
			return errBadToken
		}
		cookie = c.mint(tx, next)
		return nil
	})
	return cookie, err
}

// Tokens lists the tenant's tokens, oldest first, revoked ones too.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	return store.Read(ctx, c.store, "", func(tx *store.Tx) []Token {
		tokens := tx.Tokens()
		for _, token := range tokens {
			withoutHash(token)
		}
		return values(tokens)
	})
}

// RevokeToken revokes the token with this ID, or every token, link and cookie of the
// person with this name. Decisions that were made with it stand.
func (c *Client) RevokeToken(ctx context.Context, idOrName string) (revoked []Token, err error) {
	err = c.store.Update(ctx, "", func(tx *store.Tx) error {
		for _, token := range tx.Tokens() {
			if token.Valid(c.now()) && (token.ID == idOrName || token.Parent != "" && token.Parent == idOrName || strings.EqualFold(token.Name, idOrName)) {
				token.RevokedAt = c.now().UTC()
				tx.PutToken(token)
				revoked = append(revoked, *withoutHash(token))
			}
		}
		if len(revoked) == 0 {
			return errorf(ErrNotFound, "no valid token has the ID or the name %q", idOrName)
		}
		return nil
	})
	return revoked, err
}

// GatewayKey returns the home's key with this name, which it makes and trusts if there is
// none. A key that was revoked is not replaced: that is for NewKey.
func (c *Client) GatewayKey(ctx context.Context, name string) (*approval.Signer, error) {
	if c.home == "" {
		return approval.NewSigner(approval.Person{Name: name})
	}
	if _, err := readSigner(c.KeyPath(name)); errors.Is(err, fs.ErrNotExist) {
		if _, err := c.NewKey(ctx, approval.Person{Name: name}); err != nil && !errors.Is(err, ErrConflict) {
			return nil, err
		}
	}
	return c.findSigner(ctx, name)
}
