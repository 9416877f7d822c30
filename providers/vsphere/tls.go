package vsphere

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// newTLSConfig checks certificates itself, since a thumbprint may overrule Go.
func newTLSConfig(v VCenter) (*tls.Config, error) {
	cfg := &tls.Config{InsecureSkipVerify: true}
	if v.Insecure {
		return cfg, nil
	}
	roots, err := loadRoots(v.CAFile)
	if err != nil {
		return nil, err
	}
	thumbprint, _ := parseThumbprint(v.Thumbprint) // validated with the config
	cfg.VerifyConnection = func(state tls.ConnectionState) error {
		// ServerName is empty when an IP address was dialled.
		return verify(state.PeerCertificates, cmp.Or(state.ServerName, v.host()), roots, thumbprint)
	}
	return cfg, nil
}

func verify(chain []*x509.Certificate, host string, roots *x509.CertPool, thumbprint []byte) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: intermediates})
	if !errors.As(err, &x509.UnknownAuthorityError{}) && !errors.As(err, &x509.HostnameError{}) && !errors.As(err, &x509.SystemRootsError{}) {
		return err
	}
	if len(thumbprint) == 0 {
		return fmt.Errorf("%w; configure a CA file or a thumbprint", err)
	}
	if !bytes.Equal(thumbprint, sumOf(chain[0], len(thumbprint))) {
		return fmt.Errorf("%w, and its thumbprint is not the configured one", err)
	}
	return nil
}

func sumOf(certificate *x509.Certificate, size int) []byte {
	if size == sha1.Size {
		return new(sha1.Sum(certificate.Raw))[:]
	}
	return new(sha256.Sum256(certificate.Raw))[:]
}

// parseThumbprint accepts an empty one.
func parseThumbprint(text string) ([]byte, bool) {
	sum, err := hex.DecodeString(strings.ReplaceAll(strings.TrimSpace(text), ":", ""))
	return sum, err == nil && (len(sum) == 0 || len(sum) == sha1.Size || len(sum) == sha256.Size)
}

// loadRoots returns nil, which stands for the system's roots, for no paths.
func loadRoots(paths string) (*x509.CertPool, error) {
	if paths == "" {
		return nil, nil
	}
	roots := x509.NewCertPool()
	for _, path := range filepath.SplitList(paths) {
		certificates, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("reading the CA file: %w", err)
		}
		if !roots.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", path)
		}
	}
	return roots, nil
}
