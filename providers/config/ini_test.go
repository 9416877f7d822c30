package config_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"gopkg.in/gcfg.v1"

	"github.com/cloudkeel/cloudkeel/providers/config"
)

type global struct {
	AuthURL  string `config:"auth-url"`
	Password string
	Insecure bool
	Port     int
	Timeout  time.Duration
	Families []string
	Optional *bool
}

type settings struct {
	Global global
	Class  map[string]struct{ Subnet string }
}

func (s settings) Validate() error {
	var errs []error
	if s.Global.Port < 0 {
		errs = append(errs, config.Invalid("Global.Port", "want 0 or more"))
	}
	for name, class := range s.Class {
		if class.Subnet == "" {
			errs = append(errs, config.Invalid("Class."+name+".Subnet", "required"))
		}
	}
	return errors.Join(errs...)
}

func decode(text string) (s settings, warnings []string, err error) {
	file, err := config.Read("cloud.conf", strings.NewReader(text))
	if err == nil {
		warnings, err = file.DecodeINI(&s)
	}
	return s, warnings, err
}

const sample = `; a comment
[Global]
auth-url = https://example.com/v3 # another
password = "a;b\\c \"é\""
insecure
port = 8080
timeout = 1m
families = ipv6
families = ipv4
optional = no

[Class "two words"]
subnet = one\
two
`

func TestTheWayAFileIsSavedChangesNothing(t *testing.T) {
	want := settings{
		Global: global{"https://example.com/v3", `a;b\c "é"`, true, 8080, time.Minute, []string{"ipv6", "ipv4"}, new(false)},
		Class:  map[string]struct{ Subnet string }{"two words": {"onetwo"}},
	}
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(sample, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"plain":                sample,
		"BOM and CRLF":         "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":                   strings.ReplaceAll(sample, "\n", "\r"),
		"UTF-16LE":             utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":             utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 without a BOM": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"tabs":                 strings.NewReplacer(" = ", "\t=\t", "\nport", "\n\tport").Replace(sample),
		"no-break spaces":      strings.ReplaceAll(sample, " = ", "\u00a0=\u00a0"),
		"key case":             strings.NewReplacer("[Global]", "[GLOBAL]", "auth-url", "Auth-URL").Replace(sample),
		"no last newline":      strings.TrimSuffix(sample, "\n"),
		"Latin-1 comment":      "; caf\xe9\n" + sample,
	} {
		got, warnings, err := decode(text)
		if diff := cmp.Diff(want, got); err != nil || len(warnings) > 0 || diff != "" {
			t.Errorf("%s: error %v, warnings %q\n%s", name, err, warnings, diff)
		}
	}
}

func TestMistakesNameTheFileLineKeyAndCure(t *testing.T) {
	for text, want := range map[string]string{
		"[Global]\nauth_url = x":              "cloud.conf:2: Global.auth_url: write it as auth-url",
		"[Global]\n\npassword = hunter2\\x":   `cloud.conf:3: Global.password: a backslash must be written \\`,
		"[Global]\npassword = \"hunter2\\x\"": `cloud.conf:2: Global.password: a backslash must be written \\`,
		"[Global]\npassword = \"hunter2":      "cloud.conf:2: Global.password: a quote is never closed",
		"[Global]\npassword = “hunter2”":      "cloud.conf:2: Global.password: the value starts with a curly quote",
		"[Global]\npassword = hunter2\xe9":    "cloud.conf:2: Global.password: the value is not UTF-8",
		"[Global]\npassword: hunter2":         "cloud.conf:2: password: want = after the key",
		"[Global]\npassword":                  "cloud.conf:2: Global.Password: no value",
		"[Global]\nport = hunter2":            "cloud.conf:2: Global.Port: want a whole number",
		"[Global]\ninsecure = hunter2":        "cloud.conf:2: Global.Insecure: want true or false",
		"[Global]\ntimeout = 30":              "cloud.conf:2: Global.Timeout: want a duration with a unit",
		"[Global]\n\n\nPORT = -1":             "cloud.conf:4: Global.Port: want 0 or more",
		"[Global]\n[Class \"a.b\"]":           "cloud.conf:2: Class.a.b.Subnet: required",
		"port = 1":                            "cloud.conf:1: port: outside any section",
		"[Global\nport = 1":                   "cloud.conf:1: not a section header",
		"[Global \"x\"]":                      "cloud.conf:1: Global: this section takes no name",
		`{"password": "hunter2"}`:             "cloud.conf:1: not a setting",
		"\x7fELF\x02\x01\x00\x00":             "cloud.conf: not a text file",
		strings.Repeat("\n", 1<<20+1):         "cloud.conf: over 1 MiB",
	} {
		_, _, err := decode(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestDoubtfulInputKeepsItsMeaningAndWarns(t *testing.T) {
	for _, c := range []struct{ text, password, warning string }{
		{"password=ab#cd", "ab", "cloud.conf:2: Global.password: the value ends at #"},
		{"password=;cd", "", "the value ends at ;"},
		{"password='ab'", "'ab'", "single quotes are part of the value"},
		{"password=a\npassword=b", "b", "cloud.conf:3: Global.Password: also set on line 2"},
		{"pasword=ab", "", "cloud.conf:2: Global.pasword: unknown, so ignored; the nearest known name is Password"},
		{"[Globl]\npassword=ab", "", "cloud.conf:2: Globl: unknown, so ignored; the nearest known name is Global"},
	} {
		got, warnings, err := decode("[Global]\n" + c.text)
		if err != nil || got.Global.Password != c.password || len(warnings) != 1 || !strings.Contains(warnings[0], c.warning) {
			t.Errorf("%q: password %q, warnings %q, error %v", c.text, got.Global.Password, warnings, err)
		}
	}
}

func TestValuesMeanWhatTheyMeanToGcfg(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "n", " ", "\t", `"`, `\`, `\\`, `\"`, "#", ";", "=", "é", "\\\n"}
	for range 5000 {
		text := "[Global]\npassword="
		for range random.IntN(7) {
			text += pieces[random.IntN(len(pieces))]
		}
		text += "\n"
		var upstream struct{ Global struct{ Password string } }
		upstreamErr := gcfg.FatalOnly(gcfg.ReadStringInto(&upstream, text))
		got, _, err := decode(text)
		if (err == nil) != (upstreamErr == nil) || err == nil && got.Global.Password != upstream.Global.Password {
			t.Fatalf("%q: we read %q (%v), gcfg reads %q (%v)", text, got.Global.Password, err, upstream.Global.Password, upstreamErr)
		}
	}
}
