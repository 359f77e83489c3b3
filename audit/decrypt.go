package audit

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/internal/seal"
)

// Decrypt returns the export that an encrypted one holds. The encryption keys are written
// as in ONCEWARD_ENCRYPTION_KEYS. An export that is not encrypted comes back as it is.
func Decrypt(raw []byte, encryptionKeys string) ([]byte, error) {
	e, err := parse(raw)
	if err != nil || e.Encrypted == nil {
		return raw, err
	}
	keys, err := seal.Parse(encryptionKeys)
	if err != nil {
		return nil, err
	}
	plain, err := keys.Open(e.Encrypted)
	if _, missing := errors.AsType[seal.MissingKeyError](err); missing {
		return nil, err
	}
	if err == nil {
		_, err = parse(plain)
	}
	if err != nil {
		return nil, fmt.Errorf("it has changed since it was encrypted: %w", err)
	}
	return plain, nil
}
