package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func untar(t *testing.T, archive []byte) map[string]file {
	files := map[string]file{}
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(t, err)
		data, err := io.ReadAll(r)
		must(t, err)
		files[header.Name] = file{header.Name, header.Mode, data}
	}
}

func build(t *testing.T) []byte {
	self, err := os.Executable()
	must(t, err)
	output := filepath.Join(t.TempDir(), "image.tar")
	must(t, run(output, "v1", []string{self}))
	archive, err := os.ReadFile(output)
	must(t, err)
	return archive
}

func TestTheTagLeadsToANonRootBinaryAndCARoots(t *testing.T) {
	archive := untar(t, build(t))
	blob := func(d oci.Descriptor) []byte {
		data := archive["blobs/sha256/"+d.Digest.Encoded()].data
		if digest.FromBytes(data) != d.Digest || int64(len(data)) != d.Size {
			t.Fatalf("no blob matches %+v", d)
		}
		return data
	}
	var top, index oci.Index
	var manifest oci.Manifest
	var config oci.Image
	must(t, json.Unmarshal(archive["index.json"].data, &top))
	must(t, json.Unmarshal(blob(top.Manifests[0]), &index))
	must(t, json.Unmarshal(blob(index.Manifests[0]), &manifest))
	must(t, json.Unmarshal(blob(manifest.Config), &config))
	unzipped, err := gzip.NewReader(bytes.NewReader(blob(manifest.Layers[0])))
	must(t, err)
	layer, err := io.ReadAll(unzipped)
	must(t, err)
	root := untar(t, layer)

	for claim, holds := range map[string]bool{
		"the tag is v1":                 top.Manifests[0].Annotations[oci.AnnotationRefName] == "v1",
		"the platform is the binary's":  index.Manifests[0].Platform.Architecture == runtime.GOARCH && config.Architecture == runtime.GOARCH,
		"the config names the layer":    config.RootFS.DiffIDs[0] == digest.FromBytes(layer),
		"the user is not root":          config.Config.User == "65532:65532",
		"anyone can run the entrypoint": root[config.Config.Entrypoint[0][1:]].mode == 0o755,
		"anyone can reach the roots":    root["etc/"].mode == 0o755 && root["etc/ssl/certs/"].mode == 0o755,
		"the roots are certificates":    x509.NewCertPool().AppendCertsFromPEM(root["etc/ssl/certs/ca-certificates.crt"].data),
	} {
		if !holds {
			t.Errorf("it is not so that %s", claim)
		}
	}
}

func TestTheSameBinaryGivesTheSameArchive(t *testing.T) {
	if first := build(t); !bytes.Equal(first, build(t)) {
		t.Error("the archives differ")
	}
}

func TestAFileThatIsNoGoBinaryLeavesNoArchive(t *testing.T) {
	output := filepath.Join(t.TempDir(), "image.tar")
	err := run(output, "v1", []string{"main.go"})
	if _, missing := os.Stat(output); err == nil || missing == nil {
		t.Errorf("error %v, and of the archive: %v", err, missing)
	}
}
