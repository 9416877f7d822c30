package gce

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"

	"google.golang.org/api/cloudkms/v1"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var (
	// keyPattern matches a key's name, at the start of a version's too.
	keyPattern = regexp.MustCompile(`^projects/[-.:a-z0-9]+/locations/[-a-z0-9]+/keyRings/[-\w]+/cryptoKeys/[-\w]+`)
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errCorrupted = errors.New("the data was corrupted on the way to or from Cloud KMS")
)

func checksum(data []byte) int64 { return int64(crc32.Checksum(data, castagnoli)) }

// CheckKeyName implements driver.KeyService.
func (c *cloud) CheckKeyName(key string) error {
	if key == "" || keyPattern.FindString(key) != key {
		return errors.New("want projects/<project>/locations/<location>/keyRings/<ring>/cryptoKeys/<key>, with no version")
	}
	return nil
}

// Encrypt implements driver.KeyService. The key ID is the version's name.
func (c *cloud) Encrypt(ctx context.Context, key string, plaintext []byte) (driver.Sealed, error) {
	reply, err := read(ctx, c.kms.Projects.Locations.KeyRings.CryptoKeys.Encrypt(key, &cloudkms.EncryptRequest{
		Plaintext: base64.StdEncoding.EncodeToString(plaintext), PlaintextCrc32c: checksum(plaintext), ForceSendFields: []string{"PlaintextCrc32c"},
	}))
	if err != nil {
		return driver.Sealed{}, fmt.Errorf("encrypting with %s: %w", key, err)
	}
	ciphertext, err := decodeChecked(reply.Ciphertext, reply.CiphertextCrc32c)
	if err != nil || len(ciphertext) == 0 || !reply.VerifiedPlaintextCrc32c || !strings.Contains(reply.Name, "/cryptoKeyVersions/") {
		return driver.Sealed{}, errCorrupted
	}
	return driver.Sealed{KeyID: reply.Name, Ciphertext: ciphertext}, nil
}

// Decrypt implements driver.KeyService. Cloud KMS finds the version by itself.
func (c *cloud) Decrypt(ctx context.Context, sealed driver.Sealed) ([]byte, error) {
	key := keyPattern.FindString(sealed.KeyID)
	if key == "" {
		return nil, fmt.Errorf("the key ID %q names no Cloud KMS key", sealed.KeyID)
	}
	reply, err := read(ctx, c.kms.Projects.Locations.KeyRings.CryptoKeys.Decrypt(key, &cloudkms.DecryptRequest{
		Ciphertext: base64.StdEncoding.EncodeToString(sealed.Ciphertext), CiphertextCrc32c: checksum(sealed.Ciphertext),
		ForceSendFields: []string{"CiphertextCrc32c"},
	}))
	if err != nil {
		return nil, fmt.Errorf("decrypting with %s: %w", key, err)
	}
	return decodeChecked(reply.Plaintext, reply.PlaintextCrc32c)
}

func decodeChecked(encoded string, sum int64) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || checksum(data) != sum {
		return nil, errCorrupted
	}
	return data, nil
}
