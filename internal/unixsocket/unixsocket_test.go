package unixsocket

import (
	"net"
	"os"
	"strings"
	"testing"
)

func TestListenReplacesOnlyADeadSocket(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	refused := func(path, want string) {
		t.Helper()
		if _, err := Listen(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Listen(%s): error %v, want %q", path, err, want)
		}
	}
	if err := os.WriteFile("file", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	refused("file", "not a socket")

	for range 2 {
		listener, err := Listen("socket")
		if err != nil {
			t.Fatal(err)
		}
		refused("socket", "another process")
		listener.(*net.UnixListener).SetUnlinkOnClose(false) // as when killed
		if err := listener.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
