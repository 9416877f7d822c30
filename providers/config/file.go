// Package config reads cloud config files as people and their editors save
// them, and says where and how a wrong one is wrong.
//
// A decoder fills a struct. A field's key is its `config` tag or else its
// name, matched in any case. Fields may be strings, booleans, numbers,
// durations, encoding.TextUnmarshalers, pointers to those, slices (a repeated
// key), structs (a section) and maps with string keys (named sections).
// Embedded structs lend their fields, and the tag "-" hides one.
//
// An unknown key is a warning. No message repeats a value, which could be a
// secret.
package config

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 1 << 20

// File is a config file's text. The zero value stands for no file.
type File struct {
	// Name identifies the file in messages.
	Name string
	// Text has no byte-order mark, and its lines end in a line feed.
	Text string
}

// Load reads the file at path. An empty path gives the zero File.
func Load(path string) (File, error) {
	if path == "" {
		return File{}, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return File{}, fmt.Errorf("reading the cloud config: %w", err)
	}
	defer f.Close()
	return Read(path, f)
}

// Read reads a file of at most 1 MiB, in UTF-8 or UTF-16, with any line ends.
func Read(name string, r io.Reader) (File, error) {
	raw, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return File{}, fmt.Errorf("reading the cloud config %s: %w", name, err)
	}
	if len(raw) > maxSize {
		return File{}, fmt.Errorf("%s: over 1 MiB, which is too large for a cloud config; check the path", name)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarkedEncoding(raw).NewDecoder()), raw)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return File{}, fmt.Errorf("%s: not a text file; save it as UTF-8", name)
	}
	text = bytes.TrimLeft(text, "\ufeff") // a second editor can add a second mark
	return File{Name: name, Text: strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))}, nil
}

// unmarkedEncoding spots UTF-16 that lacks a byte-order mark by the zero half
// of its first character, which is ASCII in every format.
func unmarkedEncoding(raw []byte) encoding.Encoding {
	switch {
	case len(raw) >= 2 && raw[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case len(raw) >= 2 && raw[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	return encoding.Nop
}
