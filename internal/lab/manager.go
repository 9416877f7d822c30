package lab

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// Manager is a running cloud-controller-manager.
type Manager struct {
	LogPath string

	process *os.Process
	port    int
	asked   atomic.Bool // to stop
	exited  chan struct{}
	exitErr error
}

// Launch says how to start a manager.
type Launch struct {
	Binary string
	// Flags and Env come after the lab's own, and so override them.
	Flags, Env []string
	// Bare leaves out the lab's own flags.
	Bare bool
}

// StartManager starts a manager whose only environment is the simulator's, so
// that it can find no real credentials or endpoints.
func (l *Lab) StartManager(launch Launch) (*Manager, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	m := &Manager{
		LogPath: filepath.Join(l.Dir, fmt.Sprintf("%d-%s.log", len(l.managers)+1, filepath.Base(launch.Binary))),
		port:    port, exited: make(chan struct{}),
	}
	log, err := os.Create(m.LogPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	flags := []string{
		"--cloud-provider=" + l.Provider, "--cloud-config=" + l.ConfigPath, "--kubeconfig=" + l.Kubeconfig,
		"--bind-address=127.0.0.1", "--secure-port=" + strconv.Itoa(port),
		"--authorization-always-allow-paths=/healthz,/metrics,/configz,/debug/pprof/*",
	}
	if launch.Bare {
		flags = nil
	}
	cmd := exec.Command(launch.Binary, append(flags, launch.Flags...)...)
	cmd.Env = slices.Concat([]string{"HOME=" + l.Dir, "GORACE=exitcode=0"}, sim.DeadEnd, l.Cloud.Env(), launch.Env)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	m.process = cmd.Process
	go func() {
		m.exitErr = cmd.Wait()
		close(m.exited)
	}()
	l.managers = append(l.managers, m)
	return m, nil
}

// FreePort returns a loopback port that nothing listens on. It is below those
// that the kernel hands out, so no connection takes it before its user starts.
func FreePort() (port int, err error) {
	const first, count, tries = 20000, 12000, 20
	for range tries {
		port = first + rand.IntN(count)
		var listener net.Listener
		if listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}

// PID returns the process ID.
func (m *Manager) PID() int { return m.process.Pid }

// Terminate sends SIGTERM and does not wait.
func (m *Manager) Terminate() {
	m.asked.Store(true)
	_ = m.process.Signal(syscall.SIGTERM) // it may have exited
}

// Wait returns how the process ended.
func (m *Manager) Wait() error {
	m.asked.Store(true)
	select {
	case <-m.exited:
		return m.exitErr
	case <-time.After(Patience):
		return errors.New("the manager did not exit")
	}
}

// Kill ends the process at once.
func (m *Manager) Kill() {
	m.asked.Store(true)
	_ = m.process.Kill() // it may have exited
	<-m.exited
}

func (m *Manager) crashed() bool {
	select {
	case <-m.exited:
		return !m.asked.Load()
	default:
		return false
	}
}

// Log returns what the manager has logged.
func (m *Manager) Log() string {
	log, err := os.ReadFile(m.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// LogTail returns the log's last lines.
func (m *Manager) LogTail() string {
	lines := strings.Split(m.Log(), "\n")
	return strings.Join(lines[max(len(lines)-20, 0):], "\n")
}

// Get returns the body of one of the manager's HTTPS endpoints.
func (m *Manager) Get(ctx context.Context, path string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://127.0.0.1:%d%s", m.port, path), nil)
	if err != nil {
		return "", err
	}
	// The certificate is self-signed and lives in the manager's memory.
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s", path, resp.Status)
	}
	return string(body), err
}

// Metric returns the sum of the samples that start with prefix.
func (m *Manager) Metric(ctx context.Context, prefix string) (float64, error) {
	metrics, err := m.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	var sum float64
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, prefix) {
			fields := strings.Fields(line)
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			if err != nil {
				return 0, err
			}
			sum += value
		}
	}
	return sum, nil
}
