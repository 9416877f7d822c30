package gce

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"

	"google.golang.org/api/cloudkms/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// The keys in Cloud KMS.
const (
	Key      = "projects/" + Project + "/locations/global/keyRings/cluster/cryptoKeys/secrets"
	OtherKey = "projects/" + Project + "/locations/global/keyRings/cluster/cryptoKeys/other"
)

// Rotate gives a key a new primary version.
func (s *Server) Rotate(key string) {
	s.With(func(state *State) { state.KeyVersions[key]++ })
}

func (s *Server) serveKeys() {
	methods := map[string]func(request, string) (any, *failure){"encrypt": encrypt, "decrypt": decrypt}
	s.mux.HandleFunc("POST /v1/projects/", func(w http.ResponseWriter, r *http.Request) {
		key, method, _ := strings.Cut(pathOf(r.URL.Path), ":")
		s.serve(w, r, sim.Call{Operation: "cryptoKeys." + method}, func(r request) (any, *failure) {
			if r.KeyVersions[key] == 0 || methods[method] == nil {
				return nil, notFound(key)
			}
			return methods[method](r, key)
		})
	})
}

func checksum(data []byte) int64 {
	return int64(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

func versionName(key string, version int) string {
	return fmt.Sprint(key, "/cryptoKeyVersions/", version)
}

func cipherOf(key string, version int) cipher.AEAD {
	material := sha256.Sum256([]byte(versionName(key, version)))
	block, _ := aes.NewCipher(material[:]) // the length is right
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// payload decodes a request's bytes. The checksum is optional.
func payload(encoded string, sum int64) ([]byte, *failure) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(data) == 0 || sum != 0 && sum != checksum(data) {
		return nil, invalid("The data is missing, or does not match its checksum.")
	}
	return data, nil
}

func encrypt(r request, key string) (any, *failure) {
	var body cloudkms.EncryptRequest
	if failed := r.decode(&body); failed != nil {
		return nil, failed
	}
	plaintext, failed := payload(body.Plaintext, body.PlaintextCrc32c)
	if failed != nil {
		return nil, failed
	}
	version := r.KeyVersions[key]
	sealed := cipherOf(key, version).Seal([]byte{byte(version)}, nil, plaintext, []byte(body.AdditionalAuthenticatedData))
	return &cloudkms.EncryptResponse{
		Name: versionName(key, version), Ciphertext: base64.StdEncoding.EncodeToString(sealed),
		CiphertextCrc32c: checksum(sealed), VerifiedPlaintextCrc32c: body.PlaintextCrc32c != 0,
	}, nil
}

func decrypt(r request, key string) (any, *failure) {
	var body cloudkms.DecryptRequest
	if failed := r.decode(&body); failed != nil {
		return nil, failed
	}
	sealed, failed := payload(body.Ciphertext, body.CiphertextCrc32c)
	if failed != nil {
		return nil, failed
	}
	plaintext, err := cipherOf(key, int(sealed[0])).Open(nil, nil, sealed[1:], []byte(body.AdditionalAuthenticatedData))
	if err != nil {
		return nil, invalid("Decryption failed: the ciphertext is invalid.")
	}
	return &cloudkms.DecryptResponse{Plaintext: base64.StdEncoding.EncodeToString(plaintext), PlaintextCrc32c: checksum(plaintext)}, nil
}
