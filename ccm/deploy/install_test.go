//go:build chart

package deploy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/lab/demo"
	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// Each example config goes through `helm install`, as docs/deploying.md has it.
func TestTheInstalledChartManagesACluster(t *testing.T) {
	untested := sim.Names()
	for _, example := range get(os.ReadDir(exampleConfigs))(t) {
		cloud := get(sim.Lookup(strings.TrimSuffix(example.Name(), filepath.Ext(example.Name()))))(t)
		untested = slices.DeleteFunc(untested, func(name string) bool { return name == cloud.Name })
		t.Run(example.Name(), func(t *testing.T) {
			t.Parallel()
			r := release{t, get(lab.Start(t.TempDir(), cloud, sim.Scenario{}))(t)}
			t.Cleanup(func() { must(t, r.Close()) })
			port := get(lab.FreePort())(t)
			r.install(fillIn(t, r.Lab, example.Name()), port)

			d := demo.Demo{Lab: r.Lab, Launch: r.launch(), Features: cloud.Features, Out: t.Output()}
			must(t, d.Run(t.Context()))
			must(t, d.CleanUp(t.Context()))
			r.expectVolumes()
			r.expectOnlyReadersGetMetrics(port)
			r.expectNoBroadAccess()
			r.expectOnlyVSphereNodesReadNodes()
		})
	}
	if len(untested) > 0 {
		t.Errorf("%q have no example config", untested)
	}
}

func (r release) install(config string, port int) {
	get(envtest.InstallCRDs(r.Config, envtest.CRDInstallOptions{Paths: []string{"testdata/crds.yaml"}, ErrorIfPathMissing: true, MaxTime: lab.Patience}))(r.T)
	values := fmt.Sprintf("%s,provider=%s,port=%d,clusterCIDR=%s", image, r.Provider, port, lab.PodRange)
	switch r.Provider {
	case "azure":
		values += ",csi.secretNamespaces={default}"
	case "vsphere":
		values += ",credentialSecrets[0].namespace=kube-system,credentialSecrets[0].name=vsphere-credentials" +
			",csi.node.env[0].name=VSPHERE_LABEL_ZONE,csi.node.env[0].value=k8s-zone" +
			",csi.node.env[1].name=VSPHERE_LABEL_REGION,csi.node.env[1].value=k8s-region"
	}
	r.helm("install", "cloudkeel", "chart", "--values=testdata/values.yaml", "--set", values, "--set-file", "config.text="+writeFile(r.T, "config", config))
}

// expectOnlyReadersGetMetrics also reads there whether any request was denied.
func (r release) expectOnlyReadersGetMetrics(port int) {
	// The certificate is self-signed and lives in the manager's memory.
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	fetch := func(path, account string, want int) string {
		req := get(http.NewRequestWithContext(r.Context(), http.MethodGet, fmt.Sprintf("https://127.0.0.1:%d%s", port, path), nil))(r.T)
		if account != "" {
			get(r.Client.CoreV1().ServiceAccounts(namespace).Create(r.Context(), &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}, metav1.CreateOptions{}))(r.T)
			req.Header.Set("Authorization", "Bearer "+r.token(account))
		}
		resp, err := client.Do(req)
		must(r.T, err)
		defer resp.Body.Close()
		if resp.StatusCode != want {
			r.Errorf("%s for %q: %s, want %d", path, account, resp.Status, want)
		}
		return string(get(io.ReadAll(resp.Body))(r.T))
	}
	fetch(r.deployment("cloudkeel-manager").Containers[0].LivenessProbe.HTTPGet.Path, "", http.StatusOK)
	fetch("/metrics", "", http.StatusForbidden)
	fetch("/metrics", "bystander", http.StatusForbidden)
	requests := regexp.MustCompile(`(?m)^rest_client_requests_total.*`).FindAllString(fetch("/metrics", "prometheus", http.StatusOK), -1)
	if len(requests) == 0 || strings.Contains(fmt.Sprint(requests), `code="403"`) {
		r.Errorf("want requests to the API server, and none denied:\n%s", strings.Join(requests, "\n"))
	}
}

func (r release) expectNoBroadAccess() {
	for _, action := range []authorizationv1.ResourceAttributes{
		{Namespace: namespace, Verb: "get", Resource: "secrets", Name: "another"},
		{Namespace: namespace, Verb: "list", Resource: "secrets"},
		{Namespace: namespace, Verb: "create", Resource: "serviceaccounts", Subresource: "token"},
		{Namespace: namespace, Verb: "update", Group: "coordination.k8s.io", Resource: "leases", Name: "kube-controller-manager"},
		{Namespace: namespace, Verb: "delete", Resource: "services"},
	} {
		for _, account := range []string{"cloudkeel-manager", "cloudkeel-csi-controller", "cloudkeel-csi-node"} {
			if r.allows(account, action) {
				r.Errorf("%s may %+v", account, action)
			}
		}
	}
}

func (r release) expectOnlyVSphereNodesReadNodes() {
	pod := get(r.Client.AppsV1().DaemonSets(namespace).Get(r.Context(), "cloudkeel-csi-disk-node", metav1.GetOptions{}))(r.T).Spec.Template.Spec
	hasToken := pod.AutomountServiceAccountToken == nil || *pod.AutomountServiceAccountToken
	reads := r.allows(pod.ServiceAccountName, authorizationv1.ResourceAttributes{Verb: "get", Resource: "nodes"})
	if want := r.Provider == "vsphere"; hasToken != want || reads != want {
		r.Errorf("a CSI node has a token: %t, and may read Nodes: %t; want %t", hasToken, reads, want)
	}
}

func (r release) allows(account string, action authorizationv1.ResourceAttributes) bool {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: "system:serviceaccount:" + namespace + ":" + account, ResourceAttributes: &action,
	}}
	return get(r.Client.AuthorizationV1().SubjectAccessReviews().Create(r.Context(), review, metav1.CreateOptions{}))(r.T).Status.Allowed
}
