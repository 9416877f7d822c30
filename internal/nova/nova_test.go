package nova

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const someID = "0f0e0d0c-0b0a-4908-8706-050403020100"

func TestOnlyNovasOwnAnswerMeansGone(t *testing.T) {
	for body, gone := range map[string]bool{`{"itemNotFound": {"code": 404}}`: true, `{"message": "no Route matched"}`: false, "<html>": false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, http.StatusNotFound) }))
		_, err := New(&gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{}, Endpoint: server.URL + "/"}).ByID(t.Context(), someID)
		if server.Close(); err == nil || errors.Is(err, driver.ErrNotFound) != gone {
			t.Errorf("%s: error %v; want gone to be %t", body, err, gone)
		}
	}
}

func TestLabel(t *testing.T) {
	long := strings.Repeat("a", 62)
	for text, want := range map[string]string{"nova": "nova", "AZ 1 (east)": "AZ-1-east", "_zoné_": "zon", "": "", long + " b": long} {
		if got := Label(text); got != want {
			t.Errorf("Label(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestADocumentWithoutAUUIDIsNoIdentity(t *testing.T) {
	local := Local{Sources: []Source{func(context.Context) ([]byte, error) { return []byte(`{"name": "web"}`), nil }}}
	if identity, err := local.Identity(t.Context()); err == nil {
		t.Errorf("got %+v and no error", identity)
	}
}

// Mounting takes privileges, so scripts stand in for the two programs.
func TestADeviceIsMountedReadOnlyAndUnmounted(t *testing.T) {
	bin, mounts := t.TempDir(), t.TempDir()
	for name, script := range map[string]string{
		"mount":  fmt.Sprintf(`[ "$2 $4" = "vfat ro" ] && mkdir -p "$7/openstack/latest" && echo '{"uuid": %q}' > "$7/%s"`, someID, metadataPath),
		"umount": `rm -r "$1/openstack"`,
		"device": "",
	} {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("TMPDIR", mounts)
	local := Local{Sources: []Source{ConfigDrive(filepath.Join(bin, "device"))}}
	identity, err := local.Identity(t.Context())
	if left, _ := os.ReadDir(mounts); err != nil || identity.UUID != someID || len(left) > 0 {
		t.Errorf("got %+v, error %v, and %d mount points left", identity, err, len(left))
	}
}
