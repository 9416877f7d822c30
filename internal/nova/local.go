package nova

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
)

const (
	metadataPath    = "openstack/latest/meta_data.json"
	largestMetadata = 1 << 20
	driveLabel      = "config-2"
)

// Identity is what a server knows of itself.
type Identity struct {
	UUID, Name string
	Zone       string `json:"availability_zone"`
}

// Source gives the local server's metadata document.
type Source func(context.Context) ([]byte, error)

// Local finds the server that this process runs on, when first asked.
type Local struct {
	// Sources are tried in order.
	Sources []Source

	found atomic.Pointer[Identity]
}

// Identity returns the answer of the first source that has one.
func (l *Local) Identity(ctx context.Context) (Identity, error) {
	if found := l.found.Load(); found != nil {
		return *found, nil
	}
	var errs []error
	for _, source := range l.Sources {
		identity, err := identityFrom(ctx, source)
		if err == nil {
			l.found.Store(&identity)
			return identity, nil
		}
		errs = append(errs, err)
	}
	return Identity{}, fmt.Errorf("finding the local server: %w", errors.Join(errs...))
}

func identityFrom(ctx context.Context, source Source) (identity Identity, err error) {
	document, err := source(ctx)
	if err != nil {
		return identity, err
	}
	if err := json.Unmarshal(document, &identity); err != nil {
		return identity, fmt.Errorf("%s: %w", metadataPath, err)
	}
	if identity.UUID, err = ParseID(identity.UUID); err != nil {
		return identity, fmt.Errorf("%s: %w", metadataPath, err)
	}
	return identity, nil
}

// MetadataService reads from the service at baseURL. client must use no proxy.
func MetadataService(baseURL string, client *http.Client) Source {
	return func(ctx context.Context) ([]byte, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(baseURL, "/")+"/"+metadataPath, nil)
		if err != nil {
			return nil, err
		}
		resp, err := client.Do(req)
		if err != nil {
			return nil, fmt.Errorf("metadata service: %w", err)
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return nil, fmt.Errorf("metadata service: %s", resp.Status)
		}
		return io.ReadAll(io.LimitReader(resp.Body, largestMetadata))
	}
}

// ConfigDrive reads from the directory where the drive is mounted, or from a
// device, which it mounts for the moment. With no path, it finds the device by
// its label.
func ConfigDrive(path string) Source {
	return func(ctx context.Context) ([]byte, error) {
		document, err := readDrive(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("config drive: %w", err)
		}
		return document, nil
	}
}

func readDrive(ctx context.Context, path string) (document []byte, err error) {
	if path == "" {
		if path, err = findDrive(ctx); err != nil {
			return nil, err
		}
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return os.ReadFile(filepath.Join(path, metadataPath))
	}
	dir, err := os.MkdirTemp("", "config-drive-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(dir)
	for _, format := range []string{"iso9660", "vfat"} {
		if _, err = run(ctx, "mount", "-t", format, "-o", "ro", "--", path, dir); err == nil {
			document, err = os.ReadFile(filepath.Join(dir, metadataPath))
			_, unmountErr := run(context.WithoutCancel(ctx), "umount", dir)
			return document, errors.Join(err, unmountErr)
		}
	}
	return nil, err
}

func findDrive(ctx context.Context) (string, error) {
	const byLabel = "/dev/disk/by-label/" + driveLabel
	if _, err := os.Stat(byLabel); err == nil {
		return byLabel, nil
	}
	device, err := run(ctx, "blkid", "-l", "-t", "LABEL="+driveLabel, "-o", "device")
	if err != nil {
		return "", fmt.Errorf("no device is labelled %s: %w", driveLabel, err)
	}
	return device, nil
}

func run(ctx context.Context, program string, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if output = bytes.TrimSpace(output); err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return string(output), nil
}
