// Package lab runs manager binaries against a real control plane and a
// simulated cloud, for the demo, the takeover check and the end-to-end tests.
package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"
)

// Patience bounds every wait. It is long, for machines that are busy compiling.
const Patience = 4 * time.Minute

// envtest complains if it has no logger, and two goroutines cannot set one.
func init() { controllerlog.SetLogger(logr.Discard()) }

// ControlPlane is a kube-apiserver and its etcd, with RBAC on.
type ControlPlane struct {
	// Client, Config and Kubeconfig are an administrator's.
	Client     kubernetes.Interface
	Config     *rest.Config
	Kubeconfig string

	env *envtest.Environment
	dir string
}

// StartControlPlane starts one on loopback, and keeps its files in dir. Each
// flag is a "--name=value" for the API server.
func StartControlPlane(dir string, flags ...string) (*ControlPlane, error) {
	assets, err := findAssets()
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{dir: dir, env: &envtest.Environment{
		BinaryAssetsDirectory:    assets,
		UseExistingCluster:       new(false), // whatever the environment says
		ControlPlaneStartTimeout: Patience,
		ControlPlaneStopTimeout:  Patience,
	}}
	apiServer := c.env.ControlPlane.GetAPIServer()
	// With a folder of our own, the certificates outlast a restart.
	if apiServer.CertDir, err = os.MkdirTemp(dir, "certs-"); err != nil {
		return nil, err
	}
	arguments := apiServer.Configure().
		Set("service-cluster-ip-range", "10.96.0.0/16").
		Set("advertise-address", "127.0.0.1").
		Set("shutdown-send-retry-after", "true"). // or it waits a minute for watches to end
		Set("endpoint-reconciler-type", "none")
	for _, flag := range flags {
		name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		arguments.Set(name, value)
	}
	if c.Config, err = c.env.Start(); err != nil {
		return nil, fmt.Errorf("starting the control plane: %w", err)
	}
	c.Config.QPS = -1
	if c.Client, err = kubernetes.NewForConfig(c.Config); err == nil {
		c.Kubeconfig, err = c.AddUser("admin", "system:masters")
	}
	if err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// AddUser returns the path of a kubeconfig for a new user.
func (c *ControlPlane) AddUser(name string, groups ...string) (string, error) {
	user, err := c.env.AddUser(envtest.User{Name: name, Groups: groups}, nil)
	if err != nil {
		return "", err
	}
	kubeconfig, err := user.KubeConfig()
	if err != nil {
		return "", err
	}
	path := filepath.Join(c.dir, name+".kubeconfig")
	return path, os.WriteFile(path, kubeconfig, 0o600)
}

// EtcdURL is where etcd answers, with no TLS.
func (c *ControlPlane) EtcdURL() string { return c.env.ControlPlane.Etcd.URL.String() }

// RestartAPIServer leaves the API server with nothing but what is in etcd. It
// calls any functions given while the server is down.
func (c *ControlPlane) RestartAPIServer(meanwhile ...func()) error {
	if err := c.env.ControlPlane.APIServer.Stop(); err != nil {
		return err
	}
	for _, f := range meanwhile {
		f()
	}
	return c.env.ControlPlane.APIServer.Start()
}

// Stop stops both processes and removes their data.
func (c *ControlPlane) Stop() error { return c.env.Stop() }

func findAssets() (string, error) {
	dir := os.Getenv("KUBEBUILDER_ASSETS")
	if dir == "" {
		root, err := Root()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(root, "bin")
	}
	for _, name := range []string{"kube-apiserver", "etcd"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return "", fmt.Errorf("%w; run `make tools`, or set KUBEBUILDER_ASSETS to a folder with kube-apiserver and etcd", err)
		}
	}
	return dir, nil
}

// Root returns the top of the checkout that the working directory is in.
func Root() (string, error) {
	dir, err := os.Getwd()
	for err == nil {
		if _, missing := os.Stat(filepath.Join(dir, "go.mod")); missing == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			err = errors.New("the working directory is not in the checkout")
		}
		dir = filepath.Dir(dir)
	}
	return "", err
}
