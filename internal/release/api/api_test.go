package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
)

const sample = `
-- go.mod --
module example.com/m
go 1.26
-- driver/driver.go --
package driver
import "time"
type State string
const Running State = "running"
const Ratio, Wait = 0.5, time.Second
type Lister interface { List(limit int) []Item }
type Item struct { shared; Name string; secret int }
type shared struct { Zone string }
type Key[T any] struct { parse func() T }
func (k Key[T]) Get() (value T) { return }
func Declare[T any](T) Key[T] { return Key[T]{} }
func (*Item) Stop() {}
-- core/core.go --
package core
import "example.com/m/driver"
type Alias = driver.Item
func Open(driver.Lister) error { return nil }
-- extra/extra.go --
package extra
-- internal/parts/parts.go --
package parts
func Hidden() {}
`

func writeModule(t *testing.T, dir, text string) {
	t.Helper()
	files, err := txtar.FS(txtar.Parse([]byte(text)))
	if err == nil {
		err = os.CopyFS(dir, files)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyIncompatibleChangesFail(t *testing.T) {
	listed := options{module: t.TempDir(), listing: filepath.Join(t.TempDir(), "api.txt"), write: true}
	writeModule(t, listed.module, sample)
	if err := run(listed, t.Output()); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, from, to, says string
		breaks               bool
	}{
		{"nothing", "", "", "is compatible", false},
		{"an internal name", "Hidden", "Other", "is compatible", false},
		{"an unexported field", "secret int", "other string", "is compatible", false},
		{"a new field", "Name string", "Name, Kind string", "Item.Kind: added", false},
		{"a removed function", "func Open", "func open", "Open: removed", true},
		{"a removed method", "Stop", "stop", "Stop: removed", true},
		{"a removed package", "-- extra/", "-- internal/extra/", "extra: removed", true},
		{"a new argument", "Open(driver.Lister", "Open(int, driver.Lister", "Open: changed", true},
		{"a wider interface", "[]Item }", "[]Item; Close() }", "Lister.Close: added", true},
		{"a constant's value", `"running"`, `"up"`, "Running: value changed", true},
		{"a promoted field", "Zone string", "Zone int", "Zone: changed", true},
		{"a generic method", "(value T)", "(value *T)", "Get: changed", true},
		{"comparability", "secret int", "secret []int", "old is comparable", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			changed := options{module: t.TempDir(), listing: listed.listing}
			writeModule(t, changed.module, strings.Replace(sample, c.from, c.to, 1))
			var out strings.Builder
			err := run(changed, &out)
			if err != nil {
				out.WriteString(err.Error())
			}
			if (err != nil) != c.breaks || !strings.Contains(out.String(), c.says) {
				t.Errorf("want failure %t and %q, got: %s", c.breaks, c.says, &out)
			}
			if changed.write = true; c.breaks && run(changed, &out) == nil {
				t.Fatal("the listing was rewritten without -breaking")
			}
		})
	}
}

func TestAMissingOrEmptyListingFails(t *testing.T) {
	dir := t.TempDir()
	writeModule(t, dir, sample)
	for _, listing := range []string{filepath.Join(dir, "missing"), os.DevNull} {
		if run(options{module: dir, listing: listing}, t.Output()) == nil {
			t.Errorf("%s passed", listing)
		}
	}
}
