package onceward

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/store"
)

// As returns a client that shares c's connections and signs with another key.
// A nil signer signs nothing.
func (c *Client) As(signer *approval.Signer) *Client {
	return &Client{connection: c.connection, signer: signer}
}

// For returns a client that signs with c's key on behalf of a person whom the caller has
// verified. An agent takes its word only if that key is among its Gateways.
func (c *Client) For(person approval.Person) *Client {
	return &Client{connection: c.connection, signer: c.signer, speaksFor: &person}
}

// Signer returns the key that the client signs with, or nil.
func (c *Client) Signer() *approval.Signer { return c.signer }

// LocalUser is the name of the default key.
func LocalUser() string {
	if u, err := user.Current(); err == nil {
		// Windows puts a domain first.
		if name := u.Username[strings.LastIndex(u.Username, `\`)+1:]; approval.CheckName(name) == nil {
			return name
		}
	}
	return "local"
}

// KeyPath is where the home keeps a person's private key.
func (c *Client) KeyPath(name string) string {
	return filepath.Join(c.home, "keys", strings.ToLower(name)+".jwk")
}

func (c *Client) findSigner(ctx context.Context, key string) (*approval.Signer, error) {
	if key != "" {
		if _, err := os.Stat(c.KeyPath(key)); err == nil && approval.CheckName(key) == nil {
			key = c.KeyPath(key)
		}
		signer, err := readSigner(key)
		if err != nil {
			return nil, errorf(ErrInvalid, "%q is not a key in %s, nor a key file: %w", key, filepath.Dir(c.KeyPath("")), err)
		}
		return signer, nil
	}

	name := LocalUser()
	signer, err := readSigner(c.KeyPath(name))
	if errors.Is(err, fs.ErrNotExist) && !c.Embedded() {
		return nil, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		if signer, err = c.NewKey(ctx, approval.Person{Name: name}); errors.Is(err, ErrConflict) {
			signer, err = readSigner(c.KeyPath(name))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the key %s: %w", c.KeyPath(name), err)
	}
	return signer, nil
}

func readSigner(path string) (*approval.Signer, error) {
	jwk, err := os.ReadFile(path) //nolint:gosec // The user names their own key.
	if err != nil {
		return nil, err
	}
	return approval.ParseSigner(jwk)
}

// NewKey makes a key for the person, trusts it, and keeps its private half at
// KeyPath. A file that is there already is replaced only if its key is revoked.
func (c *Client) NewKey(ctx context.Context, person approval.Person) (*approval.Signer, error) {
	signer, err := approval.NewSigner(person)
	if err != nil {
		return nil, errorf(ErrInvalid, "%w", err)
	}
	jwk, err := signer.JWK()
	if err != nil {
		return nil, err
	}
	path := c.KeyPath(person.Name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(filepath.Dir(path), ".lock"))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()

	if old, err := readSigner(path); !errors.Is(err, fs.ErrNotExist) {
		keys, listErr := c.Keys(ctx)
		if err != nil || listErr != nil {
			return nil, errors.Join(err, listErr)
		}
		if !slices.ContainsFunc(keys, func(k approval.Key) bool { return k.ID == old.Key().ID && !k.RevokedAt.IsZero() }) {
			return nil, errorf(ErrConflict, "%s already has a key, in %s; revoke it first", person.Name, path)
		}
	}
	// A crash between these two leaves a trusted key that nobody holds.
	if err := c.TrustKey(ctx, signer.Key()); err != nil {
		return nil, err
	}
	return signer, maybe.WriteFile(path, jwk, 0o600)
}

// TrustKey adds a public key, or changes the groups of one that is trusted.
func (c *Client) TrustKey(ctx context.Context, key approval.Key) error {
	key, err := approval.NewKey(key.Person, key.Public)
	if err != nil {
		return errorf(ErrInvalid, "%w", err)
	}
	return c.store.Update(ctx, "", func(tx *store.Tx) error {
		known, ok := tx.Key(key.ID)
		switch {
		case !ok:
			key.CreatedAt = time.Now().UTC()
		case !known.RevokedAt.IsZero():
			return errorf(ErrConflict, "that key is revoked, and cannot be trusted again; make a new one")
		case !strings.EqualFold(known.Name, key.Name):
			return errorf(ErrConflict, "that key belongs to %s", known.Name)
		default:
			key.CreatedAt = known.CreatedAt
		}
		tx.PutKey(key)
		return nil
	})
}

// Keys lists the public keys by name, revoked ones too.
func (c *Client) Keys(ctx context.Context) ([]approval.Key, error) {
	keys, err := store.Read(ctx, c.store, "", func(tx *store.Tx) []approval.Key { return values(tx.Keys()) })
	slices.SortStableFunc(keys, func(a, b approval.Key) int { return strings.Compare(a.Name, b.Name) })
	return keys, err
}

// RevokeKey revokes the key with this ID, or every key of the person with this
// name. Approvals that it signed stop counting at once, unless their call has
// started.
func (c *Client) RevokeKey(ctx context.Context, idOrName string) (revoked []approval.Key, err error) {
	err = c.store.Update(ctx, "", func(tx *store.Tx) error {
		for _, key := range tx.Keys() {
			if key.RevokedAt.IsZero() && (key.ID == idOrName || strings.EqualFold(key.Name, idOrName)) {
				key.RevokedAt = time.Now().UTC()
				tx.PutKey(*key)
				revoked = append(revoked, *key)
			}
		}
		if len(revoked) == 0 {
			return errorf(ErrNotFound, "no trusted key has the ID or the name %q", idOrName)
		}
		return nil
	})
	return revoked, err
}

// values never returns nil, so that an empty list is [] in JSON.
func values[T any](pointers []*T) []T {
	list := make([]T, len(pointers))
	for i, p := range pointers {
		list[i] = *p
	}
	return list
}
