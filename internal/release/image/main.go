// Command image packs static Linux binaries into an OCI image archive, with CA
// roots and nothing else. The same inputs give the same bytes.
//
//	image -o ccm.oci.tar -version v1 ccm_amd64 ccm_arm64
package main

import (
	"bytes"
	"debug/buildinfo"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"os"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func main() {
	output := flag.String("o", "", "the archive to write")
	version := flag.String("version", "", "the image's tag")
	flag.Parse()
	if err := run(*output, *version, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(output, version string, binaries []string) error {
	if output == "" || version == "" || len(binaries) == 0 {
		return errors.New("usage: image -o ARCHIVE -version TAG BINARY")
	}
	var images []image
	for _, path := range binaries {
		binary, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		platform, err := platformOf(binary)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		images = append(images, image{
			platform: platform,
			config: oci.ImageConfig{
				User: "65532:65532", Entrypoint: []string{"/ccm"},
				Labels: map[string]string{oci.AnnotationVersion: version, oci.AnnotationLicenses: "Apache-2.0"},
			},
			files: []file{{"ccm", 0o755, binary}, {"etc/ssl/certs/ca-certificates.crt", 0o644, caRoots()}},
		})
	}
	archive, err := pack(version, images)
	if err != nil {
		return err
	}
	if err := os.WriteFile(output+".part", archive, 0o644); err != nil {
		return err
	}
	return os.Rename(output+".part", output)
}

func platformOf(binary []byte) (oci.Platform, error) {
	info, err := buildinfo.Read(bytes.NewReader(binary))
	if err != nil {
		return oci.Platform{}, err
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	if settings["GOOS"] != "linux" || settings["CGO_ENABLED"] != "0" {
		return oci.Platform{}, errors.New("the image has no C library; build with GOOS=linux CGO_ENABLED=0")
	}
	return oci.Platform{OS: "linux", Architecture: settings["GOARCH"]}, nil
}

// caRoots returns Mozilla's roots at the version in go.mod, so that the image
// does not inherit whatever the build machine trusts.
func caRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil { // a PEM file cannot trust a root only in part
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
