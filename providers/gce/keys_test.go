package gce

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"

	"google.golang.org/api/cloudkms/v1"
	kmsapi "k8s.io/kms/apis/v2"

	"github.com/cloudkeel/cloudkeel/internal/kmsplugin"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

func TestSecretsSurviveKeyRotationAndAnOutage(t *testing.T) {
	r := newRig(t)
	plugin := &kmsplugin.Plugin{Keys: r.driver(), Key: gcesim.Key, Suffix: "blue"}
	status := func() *kmsapi.StatusResponse {
		status, err := plugin.Status(t.Context(), nil)
		r.Must(err)
		return status
	}
	sealed, err := plugin.Encrypt(t.Context(), &kmsapi.EncryptRequest{Plaintext: []byte("seed")})
	r.Must(err)
	const before, after = gcesim.Key + "/cryptoKeyVersions/1:blue", gcesim.Key + "/cryptoKeyVersions/2:blue"
	r.Equal("key IDs", []string{sealed.KeyId, status().KeyId}, []string{before, before})

	r.cloud.Rotate(gcesim.Key)
	r.Equal("status", []string{status().Version, status().Healthz, status().KeyId}, []string{"v2", "ok", after})
	opened, err := plugin.Decrypt(t.Context(), &kmsapi.DecryptRequest{KeyId: sealed.KeyId, Ciphertext: sealed.Ciphertext})
	r.Must(err)
	r.Equal("plaintext", string(opened.Plaintext), "seed")

	r.Kit.Inject(sim.Always(sim.Failed))
	simtest.Mentions(t, status().Healthz, "503")
	r.Equal("key ID in an outage", status().KeyId, after)
}

// Google's plugin sends Cloud KMS the bare plaintext and stores the bare ciphertext.
func TestReadsWhatGooglesPluginWroteUnderAnyKey(t *testing.T) {
	r := newRig(t)
	written, err := r.driver().kms.Projects.Locations.KeyRings.CryptoKeys.Encrypt(gcesim.OtherKey,
		&cloudkms.EncryptRequest{Plaintext: base64.StdEncoding.EncodeToString([]byte("seed"))}).Do()
	r.Must(err)
	ciphertext, err := base64.StdEncoding.DecodeString(written.Ciphertext)
	r.Must(err)
	plugin := &kmsplugin.Plugin{Keys: r.driver(), Key: gcesim.Key}
	for _, keyID := range []string{written.Name, written.Name + ":suffix", gcesim.OtherKey, gcesim.OtherKey + ":suffix"} {
		opened, err := plugin.Decrypt(t.Context(), &kmsapi.DecryptRequest{KeyId: keyID, Ciphertext: ciphertext})
		r.Must(err)
		r.Equal("plaintext under "+keyID, string(opened.Plaintext), "seed")
	}
	_, err = plugin.Decrypt(t.Context(), &kmsapi.DecryptRequest{KeyId: "1", Ciphertext: ciphertext})
	simtest.Fails(t, err, "names no Cloud KMS key")
}

func TestWrongChecksumsAreRefused(t *testing.T) {
	for _, fields := range []string{`"ciphertextCrc32c":"1","verifiedPlaintextCrc32c":true`, fmt.Sprintf(`"ciphertextCrc32c":"%d"`, checksum([]byte("x")))} {
		r := newRig(t, "kms-endpoint = "+serve(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"name":"k/cryptoKeyVersions/1","ciphertext":"eA==","plaintext":"eA==","plaintextCrc32c":"1",%s}`, fields)
		}))
		_, err := r.driver().Encrypt(t.Context(), gcesim.Key, []byte("x"))
		simtest.Fails(t, err, "corrupted")
		_, err = r.driver().Decrypt(t.Context(), driver.Sealed{KeyID: gcesim.Key, Ciphertext: []byte("x")})
		simtest.Fails(t, err, "corrupted")
	}
}
