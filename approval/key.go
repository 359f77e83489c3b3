package approval

import (
	"crypto"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/go-jose/go-jose/v4"
)

var namePattern = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_.@+-]{0,127}$`)

// CheckName reports whether name can be a person's or a group's.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q is not a name: use letters, digits and _ . @ + -, as in alice or group:finance", name)
	}
	return nil
}

// Key is a person's public key.
type Key struct {
	// ID is the key's RFC 7638 thumbprint.
	ID string `json:"id"`
	Person
	Public    ed25519.PublicKey `json:"public"`
	CreatedAt time.Time         `json:"created_at,omitzero"`
	// RevokedAt is zero while the key is trusted.
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}

// NewKey describes public as the person's key.
func NewKey(person Person, public ed25519.PublicKey) (Key, error) {
	for _, name := range append([]string{person.Name}, person.Groups...) {
		if err := CheckName(name); err != nil {
			return Key{}, err
		}
	}
	if len(public) != ed25519.PublicKeySize {
		return Key{}, errors.New("not an Ed25519 public key")
	}
	thumbprint, err := (&jose.JSONWebKey{Key: public}).Thumbprint(crypto.SHA256)
	return Key{ID: base64.RawURLEncoding.EncodeToString(thumbprint), Person: person, Public: public}, err
}

// Signer is a person's private key.
type Signer struct {
	key     Key
	private ed25519.PrivateKey
}

// NewSigner makes a key pair for the person.
func NewSigner(person Person) (*Signer, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	key, err := NewKey(person, public)
	return &Signer{key, private}, err
}

// ParseSigner reads a private key in the form that Signer.JWK writes.
func ParseSigner(jwk []byte) (*Signer, error) {
	var parsed jose.JSONWebKey
	if err := parsed.UnmarshalJSON(jwk); err != nil {
		return nil, fmt.Errorf("not a JSON Web Key: %w", err)
	}
	private, ok := parsed.Key.(ed25519.PrivateKey)
	if !ok {
		return nil, errors.New("not an Ed25519 private key")
	}
	public, _ := private.Public().(ed25519.PublicKey)
	key, err := NewKey(Person{Name: parsed.KeyID}, public)
	return &Signer{key, private}, err
}

// JWK encodes the private key as a JSON Web Key whose kid is its owner's name.
func (s *Signer) JWK() ([]byte, error) {
	return jose.JSONWebKey{Key: s.private, KeyID: s.key.Name, Algorithm: string(jose.EdDSA)}.MarshalJSON()
}

// Key returns the public half.
func (s *Signer) Key() Key { return s.key }

// Purpose is the JWS typ header. It keeps a signature that was made for one
// purpose from being used for another.
type Purpose string

// What is signed.
const (
	ForDecision Purpose = "onceward-decision"
	ForRequest  Purpose = "onceward-request"
	ForExport   Purpose = "onceward-export"
)

// Sign returns a compact JWS of claims.
func (s *Signer) Sign(purpose Purpose, claims any) (string, error) {
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(
		jose.SigningKey{Algorithm: jose.EdDSA, Key: jose.JSONWebKey{Key: s.private, KeyID: s.key.ID}},
		new(jose.SignerOptions).WithType(jose.ContentType(purpose)))
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}

// Keyring finds a trusted key by its ID.
type Keyring func(id string) (Key, bool)

// Verify checks that a trusted key signed exactly the claims want, for that
// purpose, and returns the key.
func (ring Keyring) Verify(purpose Purpose, token string, want any) (Key, error) {
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.EdDSA})
	if err != nil {
		return Key{}, errors.New("the signature is not an EdDSA JWS")
	}
	header := signed.Signatures[0].Protected
	key, ok := ring(header.KeyID)
	if !ok {
		return Key{}, errors.New("the signing key is not trusted")
	}
	payload, err := signed.Verify(key.Public)
	// Base64 has spare bits, so one signature could be spelled several ways.
	if spelling, _ := signed.CompactSerialize(); spelling != token || err != nil || header.ExtraHeaders[jose.HeaderType] != string(purpose) {
		return Key{}, errors.New("the signature is not valid")
	}
	if !key.RevokedAt.IsZero() {
		return Key{}, fmt.Errorf("the key of %s is revoked", key.Name)
	}
	if expected, err := json.Marshal(want); err != nil || string(expected) != string(payload) {
		return Key{}, errors.New("the signature is for something else")
	}
	return key, nil
}
