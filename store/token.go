package store

import (
	"time"

	"github.com/onceward/onceward/approval"
)

// Right is something that a credential allows. Either right lets its holder read.
type Right string

// The rights.
const (
	// RightUse is the right to start, write to, fork, cancel, close and delete sessions.
	RightUse Right = "use"
	// RightApprove is the right to decide interrupts, where a policy admits the holder.
	RightApprove Right = "approve"
)

// TokenKind says how a token is presented.
type TokenKind string

// The kinds of token.
const (
	// TokenAPI is sent as a bearer token.
	TokenAPI TokenKind = "api"
	// TokenLink is good for one sign-in, and for nothing else.
	TokenLink TokenKind = "link"
	// TokenCookie is what a browser holds once it has signed in.
	TokenCookie TokenKind = "cookie"
)

// Token describes a credential for a gateway. Its secret is never stored.
type Token struct {
	// ID is the start of Hash, which is the SHA-256 of the secret.
	ID     string    `json:"id"`
	Hash   string    `json:"hash,omitempty"`
	Kind   TokenKind `json:"kind"`
	Tenant string    `json:"tenant"`
	approval.Person
	Rights []Right `json:"rights"`
	// Parent is the API token that a cookie was given for, and ends with.
	Parent    string    `json:"parent,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}

// Valid reports whether the token is neither expired nor revoked.
func (t *Token) Valid(now time.Time) bool { return t.RevokedAt.IsZero() && now.Before(t.ExpiresAt) }

// Token returns one of the tenant's tokens, or nil.
func (tx *Tx) Token(id string) *Token {
	return one[Token](tx, `SELECT doc FROM tokens WHERE tenant = $1 AND id = $2`, id)
}

// Tokens lists the tenant's tokens, oldest first.
func (tx *Tx) Tokens() []*Token {
	return all[Token](tx, `SELECT doc FROM tokens WHERE tenant = $1 ORDER BY created_at, id`)
}

// PutToken saves a token.
func (tx *Tx) PutToken(t *Token) {
	tx.exec(`INSERT INTO tokens (tenant, id, kind, created_at, expires_at, doc) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (tenant, id) DO UPDATE SET doc = excluded.doc`,
		t.ID, string(t.Kind), t.CreatedAt.UnixMicro(), t.ExpiresAt.UnixMicro(), tx.encode(t))
}

// TakeToken removes a token, and reports whether it was there. Of several transactions
// that take the same token, one finds it.
func (tx *Tx) TakeToken(id string) bool {
	return one[Token](tx, `DELETE FROM tokens WHERE tenant = $1 AND id = $2 RETURNING doc`, id) != nil
}

// PruneTokens removes the links and cookies that have expired. API tokens stay on record.
func (tx *Tx) PruneTokens(now time.Time) {
	tx.exec(`DELETE FROM tokens WHERE tenant = $1 AND kind IN ($2, $3) AND expires_at < $4`, string(TokenLink), string(TokenCookie), now.UnixMicro())
}
