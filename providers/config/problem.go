package config

import (
	"errors"
	"fmt"
	"strings"
)

// Validator is a config that checks itself. Decoders call it last, and add the
// file and line to each error from [Invalid].
type Validator interface {
	Validate() error
}

// Invalid returns an error about the key at path, such as "Global.Zone".
// problem says what is wrong and how to cure it. Use it also to refuse a key by
// name. Several may be combined with errors.Join.
func Invalid(path, problem string) error {
	return &keyError{path: path, problem: problem}
}

type keyError struct {
	path, problem string
}

func (e *keyError) Error() string { return e.path + ": " + e.problem }

// report gathers what a decoder has to say about a file.
type report struct {
	file     string
	lines    map[string]int // by lower-case path
	warnings []string
	errs     []error
}

func newReport(f File) *report {
	if f.Name == "" {
		f.Name = "cloud config"
	}
	return &report{file: f.Name, lines: map[string]int{}}
}

func (r *report) at(line int, path, message string) string {
	place := r.file
	if line > 0 {
		place = fmt.Sprintf("%s:%d", r.file, line)
	}
	if path != "" {
		place += ": " + path
	}
	return place + ": " + message
}

func (r *report) warn(line int, path, message string) {
	r.warnings = append(r.warnings, r.at(line, path, message))
}

func (r *report) fail(line int, path, message string) {
	r.errs = append(r.errs, errors.New(r.at(line, path, message)))
}

// locate records the errors of a Validator, each with its line.
func (r *report) locate(err error) {
	var joined interface{ Unwrap() []error }
	var key *keyError
	switch {
	case err == nil:
	case errors.As(err, &joined):
		for _, err := range joined.Unwrap() {
			r.locate(err)
		}
	case errors.As(err, &key):
		r.fail(r.lineOf(key.path), key.path, key.problem)
	default:
		r.fail(0, "", err.Error())
	}
}

// lineOf returns the line of a key or, if it is missing, of its section.
func (r *report) lineOf(path string) int {
	for path = strings.ToLower(path); ; {
		if line, ok := r.lines[path]; ok {
			return line
		}
		dot := strings.LastIndexByte(path, '.')
		if dot < 0 {
			return 0
		}
		path = path[:dot]
	}
}
