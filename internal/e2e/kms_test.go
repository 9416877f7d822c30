package e2e

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

const encryptionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - kms: {apiVersion: v2, name: cloudkeel, endpoint: "unix://SOCKET", timeout: 30s}
`

// stored returns what etcd holds for a Secret.
func stored(t *testing.T, l *lab.Lab, name string) string {
	t.Helper()
	type entry struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value,omitempty"`
	}
	query := get(json.Marshal(entry{Key: []byte("/registry/secrets/default/" + name)}))(t)
	resp, err := http.Post(l.EtcdURL()+"/v3/kv/range", "application/json", bytes.NewReader(query))
	must(t, err)
	defer resp.Body.Close()
	var reply struct{ Kvs []entry }
	must(t, json.NewDecoder(resp.Body).Decode(&reply))
	if len(reply.Kvs) != 1 {
		t.Fatalf("etcd has %d entries for Secret %s", len(reply.Kvs), name)
	}
	return string(reply.Kvs[0].Value)
}

func TestSecretsAreCiphertextAndOutliveRotationAndRestarts(t *testing.T) {
	t.Parallel()
	// A socket's path must be short, which a test's own folder is not.
	dir := get(os.MkdirTemp("", "kms-"))(t)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	cloud := gcesim.Start()
	t.Cleanup(cloud.Close)
	socket, cloudConfig, encryption := filepath.Join(dir, "kms.sock"), filepath.Join(dir, "gce.conf"), filepath.Join(dir, "encryption.yaml")
	must(t, os.WriteFile(cloudConfig, []byte(cloud.Config()), 0o600))
	must(t, os.WriteFile(encryption, []byte(strings.Replace(encryptionConfig, "SOCKET", socket, 1)), 0o600))
	startPlugin := func() *exec.Cmd {
		cmd := exec.Command(ccm, "kms", "--cloud-provider=gce", "--cloud-config="+cloudConfig, "--key-uri="+gcesim.Key, "--path-to-unix-socket="+socket)
		cmd.Env, cmd.Stderr = slices.Concat(sim.DeadEnd, cloud.Env()), t.Output()
		must(t, cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // it may have exited
		return cmd
	}

	first := startPlugin()
	l := &lab.Lab{ControlPlane: get(lab.StartControlPlane(dir, "--encryption-provider-config="+encryption))(t)}
	t.Cleanup(func() { must(t, l.Stop()) })
	secrets := l.Client.CoreV1().Secrets(metav1.NamespaceDefault)
	const password = "correct horse battery staple"
	store := func(name, version string) {
		must(t, l.Await(t.Context(), func() error {
			_, err := secrets.Create(t.Context(), &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"password": password}}, metav1.CreateOptions{})
			return err
		}))
		raw := stored(t, l, name)
		simtest.Mentions(t, raw, "k8s:enc:kms:v2:cloudkeel:", gcesim.Key+"/cryptoKeyVersions/"+version)
		if strings.Contains(raw, password) {
			t.Fatalf("etcd holds Secret %s as plain text", name)
		}
	}
	store("before", "1")

	// The plugin is killed, so its socket stays behind. The API server restarts
	// too: it would otherwise answer from its cache of data keys.
	cloud.Rotate(gcesim.Key)
	must(t, first.Process.Kill())
	simtest.Fails(t, first.Wait(), "killed")
	cloud.Kit().Reset()
	second := startPlugin()
	must(t, l.RestartAPIServer())
	store("after", "2")
	for _, name := range []string{"before", "after"} {
		if got := string(get(secrets.Get(t.Context(), name, metav1.GetOptions{}))(t).Data["password"]); got != password {
			t.Errorf("Secret %s reads back as %q", name, got)
		}
	}
	if len(cloud.Kit().Calls().Of("cryptoKeys.decrypt")) == 0 {
		t.Error("the old Secret was read without Cloud KMS")
	}

	must(t, second.Process.Signal(syscall.SIGTERM))
	must(t, second.Wait())
	if _, err := os.Stat(socket); err == nil {
		t.Error("the plugin left its socket behind")
	}
}
