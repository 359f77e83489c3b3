// Package seal encrypts what Onceward stores and what it gives to Temporal.
package seal

import (
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"
)

// Sealed data is the version byte, the key's ID, a nonce, and XChaCha20-Poly1305's output.
// No JSON starts with that byte.
const (
	version = 1
	idSize  = 8
	header  = 1 + idSize
)

// Keys seals with its first key, and opens with any. A nil Keys seals nothing.
type Keys struct {
	ids   []string
	aeads []cipher.AEAD
}

// MissingKeyError means that data was sealed with a key that is not at hand.
type MissingKeyError struct{ ID string }

func (e MissingKeyError) Error() string {
	return fmt.Sprintf("data is encrypted with the key %s, which is not in ONCEWARD_ENCRYPTION_KEYS", e.ID)
}

// Parse reads keys of 32 bytes each, in base64 and separated by commas. It returns nil
// for none.
func Parse(list string) (*Keys, error) {
	if list == "" {
		return nil, nil
	}
	k := new(Keys)
	for i, encoded := range strings.Split(list, ",") {
		key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
		aead, sizeErr := chacha20poly1305.NewX(key)
		if err != nil || sizeErr != nil {
			return nil, fmt.Errorf("encryption key %d is not 32 bytes in base64; make one with: openssl rand -base64 32", i+1)
		}
		sum := sha256.Sum256(append([]byte("onceward key id "), key...))
		k.ids, k.aeads = append(k.ids, hex.EncodeToString(sum[:idSize/2])), append(k.aeads, aead)
	}
	return k, nil
}

// IDs names the keys, the one that seals first.
func (k *Keys) IDs() []string {
	if k == nil {
		return nil
	}
	return k.ids
}

// Seal encrypts plain.
func (k *Keys) Seal(plain []byte) []byte {
	if k == nil {
		return plain
	}
	sealed := make([]byte, header+chacha20poly1305.NonceSizeX, header+chacha20poly1305.NonceSizeX+len(plain)+chacha20poly1305.Overhead)
	sealed[0] = version
	copy(sealed[1:], k.ids[0])
	rand.Read(sealed[header:])
	return k.aeads[0].Seal(sealed, sealed[header:], plain, nil)
}

// Open decrypts data. What was not sealed comes back as it is.
func (k *Keys) Open(data []byte) ([]byte, error) {
	if len(data) == 0 || data[0] != version {
		return data, nil
	}
	const start = header + chacha20poly1305.NonceSizeX
	if len(data) < start {
		return nil, errors.New("encrypted data is cut short")
	}
	at := slices.Index(k.IDs(), string(data[1:header]))
	if at < 0 {
		return nil, MissingKeyError{string(data[1:header])}
	}
	return k.aeads[at].Open(nil, data[header:start], data[start:], nil)
}
