package vsphere

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
)

// credentials are one way into a vCenter.
type credentials struct {
	user, password string
	// sessionManagerURL, if set, hands out sessions in place of a login.
	sessionManagerURL, sessionManagerToken string
}

func (c credentials) complete() bool {
	return c.sessionManagerURL != "" || c.user != "" && c.password != ""
}

// secretData is the keys of a Secret, or the files of a directory.
type secretData map[string][]byte

// credentialsFor ignores the keys of other servers, so that a mistake in one
// vCenter's does not shut out the rest.
func (d secretData) credentialsFor(server string) (credentials, error) {
	line := func(key string) string { return strings.TrimSuffix(string(d[server+"."+key]), "\n") }
	c := credentials{line("username"), line("password"), line("vc-session-manager-url"), line("vc-session-manager-token")}
	// A key cannot hold the colons of an IPv6 address, hence the second form.
	for _, key := range slices.Sorted(maps.Keys(d)) {
		if suffix, ok := strings.CutPrefix(key, "server_"); ok && suffix != "" && strings.TrimSpace(string(d[key])) == server {
			c.user, c.password = string(d["username_"+suffix]), string(d["password_"+suffix])
		}
	}
	if !c.complete() {
		return c, fmt.Errorf("want both the keys %[1]s.username and %[1]s.password", server)
	}
	return c, nil
}

// secrets reads Kubernetes Secrets, once the provider has been initialised.
type secrets struct {
	client atomic.Pointer[kubernetes.Interface]
}

func (s *secrets) read(ctx context.Context, namespace, name string) (secretData, error) {
	client := s.client.Load()
	if client == nil {
		return nil, errors.New("the provider has no Kubernetes client before Initialize")
	}
	secret, err := (*client).CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return secret.Data, nil
}

func readDirectory(directory string) (secretData, error) {
	entries, err := os.ReadDir(directory)
	if err != nil {
		return nil, err
	}
	data := secretData{}
	for _, entry := range entries {
		path := filepath.Join(directory, entry.Name())
		// A mounted Secret's keys are links, beside links to directories.
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if data[entry.Name()], err = os.ReadFile(path); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// keyring finds one vCenter's current credentials.
type keyring struct {
	server string
	inline credentials
	source string
	read   func(context.Context) (secretData, error) // nil if there is no source

	mu     sync.Mutex
	stored credentials // the last that the source held
}

func newKeyring(cfg Config, v VCenter, s *secrets) *keyring {
	k := &keyring{server: v.Server, inline: credentials{user: v.User, password: v.Password}}
	useSecret := func(owner VCenter) {
		k.source = "Secret " + owner.SecretNamespace + "/" + owner.SecretName
		k.read = func(ctx context.Context) (secretData, error) {
			return s.read(ctx, owner.SecretNamespace, owner.SecretName)
		}
	}
	useDirectory := func(directory string) {
		k.source = "directory " + directory
		k.read = func(context.Context) (secretData, error) { return readDirectory(directory) }
	}
	switch directory := cfg.existingSecretsDirectory(); {
	case v.hasSecret():
		useSecret(v)
	case directory != "":
		useDirectory(directory)
	case cfg.Global.hasSecret():
		useSecret(cfg.Global)
	case cfg.SecretsDirectory != "" && !k.inline.complete(): // it may yet appear
		useDirectory(cfg.SecretsDirectory)
	}
	return k
}

// current returns the credentials to try, best first. A source that cannot be
// read leaves its last values in force.
func (k *keyring) current(ctx context.Context) ([]credentials, error) {
	if k.read == nil {
		return []credentials{k.inline}, nil
	}
	var fresh credentials
	data, err := k.read(ctx)
	if err == nil {
		fresh, err = data.credentialsFor(k.server)
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if err == nil {
		k.stored = fresh
	}
	usable := slices.DeleteFunc([]credentials{k.stored, k.inline}, func(c credentials) bool { return !c.complete() })
	if len(usable) == 0 {
		return nil, fmt.Errorf("reading credentials from %s: %w", k.source, err)
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Reading credentials failed; using earlier or inline ones", "source", k.source)
	}
	return slices.Compact(usable), nil
}
