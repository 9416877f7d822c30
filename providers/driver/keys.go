package driver

import "context"

// KeyService is a driver that encrypts small secrets under a key that never
// leaves the cloud. No error may hold plaintext.
type KeyService interface {
	// CheckKeyName reports, without I/O, whether key is a well-formed name.
	CheckKeyName(key string) error
	// Encrypt uses the key's current version.
	Encrypt(ctx context.Context, key string, plaintext []byte) (Sealed, error)
	// Decrypt opens what Encrypt returned, under any key or version. The key ID
	// may have gained a colon and a suffix since.
	Decrypt(ctx context.Context, sealed Sealed) ([]byte, error)
}

// Sealed is an encrypted secret. Each part is under 1 kB.
type Sealed struct {
	// KeyID names the key and its version. It changes when the key is rotated,
	// and only then.
	KeyID      string
	Ciphertext []byte
}
