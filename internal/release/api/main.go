// Command api lists a module's public API, or checks it against that listing.
//
// The listing is Go without function bodies, so it is both what people read and
// the baseline that apidiff compares with. No git history is needed.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

type options struct {
	module, listing string
	write, breaking bool
}

func main() {
	var opts options
	flag.StringVar(&opts.module, "module", ".", "the module's folder")
	flag.StringVar(&opts.listing, "listing", "api.txt", "the listing")
	flag.BoolVar(&opts.write, "write", false, "write the listing anew")
	flag.BoolVar(&opts.breaking, "breaking", false, "with -write: accept incompatible changes")
	flag.Parse()
	if err := run(opts, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(opts options, out io.Writer) error {
	current, err := load(opts.module)
	if err != nil {
		return err
	}
	if !opts.write || !opts.breaking {
		if err := check(opts, current, out); err != nil {
			return err
		}
	}
	if !opts.write {
		return nil
	}
	listing, err := list(current.public)
	if err != nil {
		return err
	}
	return os.WriteFile(opts.listing, listing, 0o644)
}

func check(opts options, current *module, out io.Writer) error {
	listing, err := os.ReadFile(opts.listing)
	if opts.write && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	broken, added, err := compare(listing, current)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", opts.listing, err)
	case len(broken) > 0:
		return fmt.Errorf("these changes break the public API; undo them, or run `make api BREAKING=1`:\n%s", strings.Join(broken, "\n"))
	case len(added) > 0 && !opts.write:
		fmt.Fprintf(out, "These additions are compatible; run `make api` to list them:\n%s\n", strings.Join(added, "\n"))
	default:
		fmt.Fprintf(out, "The API of %d packages is compatible with the listing.\n", len(current.public))
	}
	return nil
}
