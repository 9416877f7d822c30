package config_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"gopkg.in/gcfg.v1"

	"github.com/cloudkeel/cloudkeel/providers/config"
)

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"a\r\nb\r", "\ufeffa", "\ufeff\ufeffa", "\xff\xfea\x00", "\xfe\xff\x00a", "a\x00\n\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		file, err := config.Read("cloud.conf", bytes.NewReader(raw))
		if err == nil && (strings.ContainsAny(file.Text, "\r\x00") || strings.HasPrefix(file.Text, "\ufeff")) {
			t.Errorf("the text is %q", file.Text)
		}
	})
}

// fuzzDecoder checks that no text brings a decoder down, and that all it says
// starts with the file's name.
func fuzzDecoder(f *testing.F, decode func(config.File, any) ([]string, error), compare func(*testing.T, string, settings), seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := config.Read("cloud.conf", strings.NewReader(text))
		if err != nil {
			return
		}
		var got settings
		messages, err := decode(file, &got)
		if err != nil {
			messages = append(messages, err.Error())
		}
		for _, message := range messages {
			if !strings.HasPrefix(message, "cloud.conf:") {
				t.Errorf("the message does not name the file: %q", message)
			}
		}
		if err == nil && compare != nil {
			compare(t, file.Text, got)
		}
	})
}

// Where both we and upstream's reader accept a file, a password is the same.
func FuzzINI(f *testing.F) {
	fuzzDecoder(f, config.File.DecodeINI, func(t *testing.T, text string, got settings) {
		var upstream struct{ Global struct{ Password string } }
		if gcfg.ReadStringInto(&upstream, text) == nil && upstream.Global.Password != got.Global.Password {
			t.Errorf("the password is %q, but upstream reads %q", got.Global.Password, upstream.Global.Password)
		}
	}, "[Global]\npassword = \"a\\\"b\" c ; d\n", "[global]\nPassword=a\\\n b#c\n",
		"[Global]\ninsecure\nport = 1\ntimeout = 1s\nfamilies = a\nfamilies\noptional = no\n[Class \"a\"]\nsubnet = s\n")
}

func FuzzJSON(f *testing.F) {
	fuzzDecoder(f, config.File.DecodeJSON, func(t *testing.T, text string, got settings) {
		if strings.TrimSpace(text) != "" && !json.Valid([]byte(text)) || !utf8.ValidString(got.Global.Password) {
			t.Errorf("it is accepted, with the password %q", got.Global.Password)
		}
	}, `{"global": {"password": "a\u00e9", "insecure": true, "port": 1, "timeout": "1s", "families": ["a"], "optional": null}, "class": {"a": {"subnet": "s"}}}`, `{"a": 1,}`)
}

func FuzzYAML(f *testing.F) {
	fuzzDecoder(f, config.File.DecodeYAML, nil,
		"global:\n  password: 'a'\n  insecure: yes\n  port: 1\n  families: [a, b]\nclass:\n  a: &a {subnet: s}\n  b:\n    <<: *a\n", "global:\n\tport: 1\n")
}
