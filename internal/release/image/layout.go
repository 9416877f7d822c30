package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	_ "crypto/sha256" // for digest
	"encoding/json"
	"errors"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// image has one layer.
type image struct {
	platform oci.Platform
	config   oci.ImageConfig
	files    []file
}

type file struct {
	name string
	mode int64
	data []byte
}

// layout collects the files of an OCI image layout, and the errors on the way.
type layout struct {
	files []file
	err   error
}

var schema = specs.Versioned{SchemaVersion: 2}

// pack returns an archive in which one tag names all the images.
func pack(tag string, images []image) ([]byte, error) {
	var l layout
	index := oci.Index{Versioned: schema, MediaType: oci.MediaTypeImageIndex}
	for _, i := range images {
		index.Manifests = append(index.Manifests, l.addImage(i))
	}
	tagged := l.addBlob(index.MediaType, l.encode(index))
	tagged.Annotations = map[string]string{oci.AnnotationRefName: tag}
	index.Manifests = []oci.Descriptor{tagged}
	archive := l.tar(append(l.files,
		file{oci.ImageIndexFile, 0o644, l.encode(index)},
		file{oci.ImageLayoutFile, 0o644, l.encode(oci.ImageLayout{Version: oci.ImageLayoutVersion})}))
	return archive, l.err
}

func (l *layout) addImage(i image) oci.Descriptor {
	layer := l.tar(i.files)
	config := oci.Image{Platform: i.platform, Config: i.config, RootFS: oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(layer)}}}
	manifest := l.addBlob(oci.MediaTypeImageManifest, l.encode(oci.Manifest{
		Versioned: schema, MediaType: oci.MediaTypeImageManifest,
		Config: l.addBlob(oci.MediaTypeImageConfig, l.encode(config)),
		Layers: []oci.Descriptor{l.addBlob(oci.MediaTypeImageLayerGzip, l.gzip(layer))},
	}))
	manifest.Platform = &i.platform
	return manifest
}

func (l *layout) addBlob(mediaType string, data []byte) oci.Descriptor {
	sum := digest.FromBytes(data)
	l.files = append(l.files, file{path.Join(oci.ImageBlobsDir, sum.Algorithm().String(), sum.Encoded()), 0o644, data})
	return oci.Descriptor{MediaType: mediaType, Digest: sum, Size: int64(len(data))}
}

func (l *layout) encode(document any) []byte {
	data, err := json.Marshal(document)
	l.err = errors.Join(l.err, err)
	return data
}

func (l *layout) gzip(data []byte) []byte {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write(data)
	l.err = errors.Join(l.err, err, w.Close())
	return compressed.Bytes()
}

// tar lists folders too: a runtime would otherwise choose their modes.
func (l *layout) tar(files []file) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	write := func(header tar.Header, data []byte) {
		l.err = errors.Join(l.err, w.WriteHeader(&header))
		_, err := w.Write(data)
		l.err = errors.Join(l.err, err)
	}
	listed := map[string]bool{}
	for _, f := range files {
		folder := ""
		for part := range strings.SplitAfterSeq(f.name, "/") {
			if folder += part; folder != f.name && !listed[folder] {
				listed[folder] = true
				write(tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755}, nil)
			}
		}
		write(tar.Header{Name: f.name, Mode: f.mode, Size: int64(len(f.data))}, f.data)
	}
	l.err = errors.Join(l.err, w.Close())
	return archive.Bytes()
}
