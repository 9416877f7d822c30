package vsphere

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25/soap"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	vcsim "github.com/cloudkeel/cloudkeel/internal/sim/vsphere"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const globalSecret = "[Global]\nsecret-name = shared\nsecret-namespace = kube-system\n"

func withPassword(password string) secretData {
	return secretData{"127.0.0.1.username": []byte(vcsim.User + "\n"), "127.0.0.1.password": []byte(password + "\n"), "ca.crt": nil}
}

func (r rig) putSecret(name string, data secretData) {
	r.Helper()
	secret, secrets := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}, r.Cluster.Client.CoreV1().Secrets("kube-system")
	_, err := secrets.Create(r.Context(), secret, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		_, err = secrets.Update(r.Context(), secret, metav1.UpdateOptions{})
	}
	r.Must(err)
}

func writeFiles(t *testing.T, directory string, files secretData) {
	t.Helper()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(directory, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func (r rig) logins() int { return len(r.Rig.Kit.Calls().Of("Login")) }

func TestLoginsBackOffUntilTheNewPasswordArrivesAndThenUseItAtOnce(t *testing.T) {
	for _, source := range []string{"Secret", "directory"} {
		t.Run(source, func(t *testing.T) {
			server, directory := startVCenter(t), t.TempDir()
			if source == "directory" {
				t.Setenv("VSPHERE_SECRETS_DIRECTORY", directory)
			}
			r := rigOn(t, server, globalSecret+server.Section("a")+server.Section("b")+tagZones)
			store := func(password string) {
				if source == "Secret" {
					r.putSecret("shared", withPassword(password))
				} else {
					writeFiles(t, directory, withPassword(password))
				}
			}
			store(vcsim.Password)
			node := nodeOf(r.Launch())
			r.Metadata(node)
			r.Equal("logins at the start", r.logins(), 2)

			r.SetPassword("second-password")
			r.EndSessions()
			r.Rig.Kit.Reset()
			for range 20 { // ten minutes
				r.later()
				_, err := r.tryMetadata(node)
				simtest.Fails(t, err, "rejected", "tried again in")
				r.Equal("password in the error", strings.Contains(err.Error(), vcsim.Password), false)
			}
			r.Equal("failed logins, of the five that lock an account", r.logins(), 4)

			store("second-password")
			r.Equal("zone", r.Metadata(node).Zone, "zone-cluster")
		})
	}
}

func TestRESTLoginsBackOffWhileTheSOAPSessionOutlivesThePassword(t *testing.T) {
	r := newRig(t, tagZones)
	m := r.Launch()
	r.Equal("fate", r.fate(r.Join(m)), "exists")
	r.SetPassword("second-password")
	for range 5 {
		r.Clock.Step(secondLookAge)
		r.metadataFails(nodeOf(m), "rejected")
	}
	r.Equal("REST logins", len(r.Rig.Kit.Calls().Of("POST session")), 1)
}

func TestAVCentersOwnSecretBeatsTheGlobalOneAndOutlivesItsDeletion(t *testing.T) {
	server := startVCenter(t)
	r := rigOn(t, server, globalSecret+server.Section("a")+"secret-name = own\nsecret-namespace = kube-system\n")
	r.putSecret("shared", withPassword("wrong"))
	node := r.Join(r.Launch())
	r.metadataFails(node, "Secret kube-system/own", "not found")
	r.putSecret("own", secretData{"127.0.0.1.username": []byte(vcsim.User)})
	r.metadataFails(node, "127.0.0.1.password")
	r.Equal("logins without credentials", r.logins(), 0)

	r.putSecret("own", secretData{"server_x": []byte("127.0.0.1"), "username_x": []byte(vcsim.User), "password_x": []byte(vcsim.Password)})
	r.Metadata(node)
	r.Must(r.Cluster.Client.CoreV1().Secrets("kube-system").Delete(r.Context(), "own", metav1.DeleteOptions{}))
	r.EndSessions()
	r.Equal("fate", r.fate(node), "exists")
}

func TestInlineCredentialsStandInForAStaleSecret(t *testing.T) {
	r := newRig(t, globalSecret)
	r.putSecret("shared", withPassword("stale"))
	r.Metadata(nodeOf(r.Launch()))
	r.Equal("logins", r.logins(), 2)
}

// selfSigned returns a certificate for no host in particular, and its key in PEM.
func selfSigned(t *testing.T, notAfter time.Time) (*x509.Certificate, []byte) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: notAfter}
	raw, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := x509.ParseCertificate(raw)
	if err != nil {
		t.Fatal(err)
	}
	return certificate, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
}

func inPEM(certificate *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
}

func TestACertificateAsUserLogsInByToken(t *testing.T) {
	server := startVCenter(t)
	r := rigOn(t, server, globalSecret+server.Section("a")+tagZones)
	certificate, key := selfSigned(t, time.Now().Add(time.Hour))
	r.putSecret("shared", secretData{"127.0.0.1.username": inPEM(certificate), "127.0.0.1.password": key})
	r.Equal("placement", r.placement(r.Launch()), "region-0/zone-cluster")
	r.Equal("logins by password and by token", []int{r.logins(), len(r.Rig.Kit.Calls().Of("LoginByToken"))}, []int{0, 1})
}

func sdkClient(t *testing.T, server *vcsim.Server) *govmomi.Client {
	t.Helper()
	address := &url.URL{Scheme: "https", Host: fmt.Sprint("127.0.0.1:", server.Port()), Path: "/sdk", User: url.UserPassword(vcsim.User, vcsim.Password)}
	client, err := govmomi.NewClient(t.Context(), address, true)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestASessionManagersSessionIsCloned(t *testing.T) {
	server := startVCenter(t)
	owner := sdkClient(t, server)
	manager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		ticket, err := owner.SessionManager.AcquireCloneTicket(req.Context())
		if err != nil || req.Header.Get("Authorization") != "Bearer right" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, `{"token": %q}`, ticket)
	}))
	defer manager.Close()
	r := rigOn(t, server, globalSecret+server.Section("a")+tagZones)
	withToken := func(token string) {
		r.putSecret("shared", secretData{"127.0.0.1.vc-session-manager-url": []byte(manager.URL), "127.0.0.1.vc-session-manager-token": []byte(token)})
	}
	node := r.Join(r.Launch())
	withToken("wrong")
	r.metadataFails(node, "session manager", "403")
	withToken("right")
	calls := r.Calls(func() { r.Equal("addresses", len(r.Metadata(node).NodeAddresses), 3) })
	r.Equal("logins", len(calls.Of("Login"))+len(calls.Of("POST session")), 0)

	// vcsim does not take a SOAP session for REST, so only the request is checked.
	restSession := calls.Of("GET tagging/category")[0].Header.Get("vmware-api-session-id")
	r.Equal("REST session", soap.SessionCookieName+"="+restSession, strings.ReplaceAll(calls.Of("WaitForUpdatesEx")[0].Header.Get("Cookie"), `"`, ""))
}

func TestTheCertificateIsChecked(t *testing.T) {
	server, directory := startVCenter(t), t.TempDir()
	stranger, _ := selfSigned(t, time.Now().Add(time.Hour))
	writeFiles(t, directory, secretData{"right": inPEM(server.Certificate()), "wrong": inPEM(stranger)})
	right, wrong := filepath.Join(directory, "right"), filepath.Join(directory, "wrong")
	node := nodeOf(server.Launch())
	for setting, wantErr := range map[string]string{
		"":                     "CA file or a thumbprint",
		"insecure-flag = true": "",
		"ca-file = " + wrong:   "unknown authority",
		"ca-file = " + wrong + string(filepath.ListSeparator) + right:                  "",
		"thumbprint = " + soap.ThumbprintSHA1(server.Certificate()):                    "",
		"thumbprint = " + strings.ToLower(soap.ThumbprintSHA256(server.Certificate())): "",
		"thumbprint = " + soap.ThumbprintSHA1(stranger):                                "thumbprint is not the configured one",
		"ca-file = " + right + "\nthumbprint = " + soap.ThumbprintSHA1(stranger):       "",
	} {
		r := rigOn(t, server, fmt.Sprintf("%sserver = 127.0.0.1\nport = %d\n%s", account, server.Port(), setting))
		if wantErr == "" {
			r.Metadata(node)
		} else {
			r.Equal("calls with "+setting, len(r.Calls(func() { r.metadataFails(node, wantErr) })), 0)
		}
	}

	roots, err := loadRoots(right)
	if err != nil {
		t.Fatal(err)
	}
	simtest.Fails(t, verify([]*x509.Certificate{server.Certificate()}, "192.0.2.1", roots, nil), "not 192.0.2.1")
	expired, _ := selfSigned(t, time.Now().Add(-time.Hour))
	thumbprint, _ := parseThumbprint(soap.ThumbprintSHA256(expired))
	simtest.Fails(t, verify([]*x509.Certificate{expired}, "192.0.2.1", roots, thumbprint), "expired")
}

func TestBothSessionsEndWithTheManager(t *testing.T) {
	r := newRig(t, tagZones)
	r.Metadata(nodeOf(r.Launch()))
	ctx, stop := context.WithCancel(t.Context())
	r.Provider.Driver().(driver.Initializer).Initialize(ctx, driver.Cluster{Client: r.Cluster.Client})
	stop()
	fakecluster.Eventually(t, "both logouts", func() bool {
		calls := r.Rig.Kit.Calls()
		return len(calls.Of("Logout")) == 1 && len(calls.Of("DELETE session")) == 1
	})
}

func TestNewFromClientsSharesTheCallersSessions(t *testing.T) {
	server := startVCenter(t)
	client, user := sdkClient(t, server), url.UserPassword(vcsim.User, vcsim.Password)
	restClient := rest.NewClient(client.Client)
	cfg := Config{Labels: Labels{Zone: vcsim.ZoneCategory, Region: vcsim.RegionCategory}}
	_, err := NewFromClients(t.Context(), cfg, map[string]Clients{"a": {SOAP: client.Client}})
	simtest.Fails(t, err, "REST client")

	r := rigOn(t, server, server.Config())
	r.Provider, err = NewFromClients(t.Context(), cfg, map[string]Clients{"a": {SOAP: client.Client, REST: restClient}})
	r.Must(err)
	r.Must(restClient.Login(t.Context(), user))
	r.Equal("placement", r.placement(r.Launch()), "region-0/zone-cluster")

	r.EndSessions()
	m := r.Launch()
	r.metadataFails(nodeOf(m), "NotAuthenticated")
	r.Must(client.Login(t.Context(), user))
	r.Equal("placement after the caller logs in again", r.placement(m), "region-0/zone-pool")
	r.Equal("logins, all the caller's", r.logins(), 2)
}

func TestNewWorksWithoutKubernetes(t *testing.T) {
	server := startVCenter(t)
	_, err := New(t.Context(), Config{})
	simtest.Fails(t, err, "no vCenter")
	cfg := Config{Global: VCenter{Server: "127.0.0.1", Port: Port(server.Port()), User: vcsim.User, Password: vcsim.Password, CAFile: "/nonexistent/ca.pem"}}
	_, err = New(t.Context(), cfg)
	simtest.Fails(t, err, "/nonexistent/ca.pem")

	cfg.Global.CAFile, cfg.Global.Insecure, cfg.SecretsDirectory = "", true, t.TempDir()
	r := rigOn(t, server, server.Config())
	r.Provider, err = New(t.Context(), cfg)
	r.Must(err)
	m := r.Launch()
	r.Equal("provider ID", r.Metadata(nodeOf(m)).ProviderID, m.ProviderID)
}
