package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/api/compute/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	gcesim "github.com/cloudkeel/cloudkeel/internal/sim/gce"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func TestCloudAllocatorGivesNodesTheirAliasRanges(t *testing.T) {
	t.Parallel()
	l := startLab(t, "gce")
	cloud := l.Cloud.(*gcesim.Server)
	noCIDR := func(node *v1.Node) { node.Spec.PodCIDR = "" }
	dualStack := cloud.LaunchWith(func(vm *compute.Instance) { vm.NetworkInterfaces[0].Ipv6Address = "fd20:1:2:3:0:4::" })
	must(t, l.Register(t.Context(), dualStack, noCIDR))
	must(t, l.Register(t.Context(), cloud.Launch(), noCIDR))
	empty := cloud.Resources()

	off := startCCM(t, l, "--allocate-node-cidrs=false", "--cidr-allocator-type=CloudAllocator", "--leader-elect=false")
	for _, node := range get(l.AwaitInitialized(t.Context()))(t) {
		if node.Spec.PodCIDR != "" || strings.Contains(off.Log(), `"Started controller" controller="node-ipam-controller"`) {
			t.Fatalf("the allocator ran while it was off: Node %s has %q", node.Name, node.Spec.PodCIDR)
		}
	}
	off.Kill()

	on := startCCM(t, l, "--allocate-node-cidrs", "--cidr-allocator-type=CloudAllocator", "--controllers=*,nodeipam", "--leader-elect=false",
		"--cluster-cidr=10.32.0.0/11", "--service-cluster-ip-range=fd00::/108,10.96.0.0/16")
	await(t, l, "an Event on the Node with no IPv6 range", func() bool { return len(events(t, l, "CIDRNotAvailable")) > 0 })
	if node := get(l.Nodes(t.Context()))(t)[1]; len(node.Spec.PodCIDRs) > 0 {
		t.Errorf("Node %s got only some of its families: %q", node.Name, node.Spec.PodCIDRs)
	}
	cloud.With(func(s *gcesim.State) {
		s.Instances.Named("worker-2").NetworkInterfaces[0].Ipv6Address = "fd20:1:2:3:0:5::"
	})

	want := [][]string{{"fd20:1:2:3:0:4::/112", "10.32.0.0/24"}, {"fd20:1:2:3:0:5::/112", "10.32.1.0/24"}}
	for i, node := range get(l.AwaitRoutes(t.Context()))(t) {
		if !slices.Equal(node.Spec.PodCIDRs, want[i]) || node.Spec.PodCIDR != want[i][0] {
			t.Errorf("Node %s has %q, want %q", node.Name, node.Spec.PodCIDRs, want[i])
		}
	}
	must(t, lab.SameResources(cloud.Resources(), empty))
	simtest.Mentions(t, on.Log(), "Routes are off", `"Started controller" controller="node-ipam-controller"`)
}

// The role has what the provider's page asks for, and no more.
func TestGCEServiceLivesUnderUpstreamsAccount(t *testing.T) {
	t.Parallel()
	l, ctx := startLab(t, "gce"), t.Context()
	role := metav1.ObjectMeta{Name: "gce-cloud-provider"}
	get(l.Client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: role, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"services/status"}, Verbs: []string{"patch"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "create"}},
	}}, metav1.CreateOptions{}))(t)
	get(l.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: role, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: metav1.NamespaceSystem, Name: "cloud-provider"}},
	}, metav1.CreateOptions{}))(t)
	get(l.Join(ctx, 2))(t)
	empty := l.Cloud.Resources()
	startCCM(t, l, "--use-service-account-credentials", "--enable-l4-lb-annotations")
	get(l.AwaitInitialized(ctx))(t)

	services := l.Client.CoreV1().Services(metav1.NamespaceDefault)
	step := func(what string, edit func(*v1.Service), done func(*v1.Service) bool) {
		must(t, l.Await(ctx, func() error {
			service := get(services.Get(ctx, "web", metav1.GetOptions{}))(t)
			edit(service)
			_, err := services.Update(ctx, service, metav1.UpdateOptions{})
			return err
		}))
		await(t, l, what, func() bool { return done(get(services.Get(ctx, "web", metav1.GetOptions{}))(t)) })
	}
	must(t, l.CreateServices(ctx, sim.Service("web", sim.Ports(53, 80))))
	step("the ports condition", func(s *v1.Service) { s.Spec.Ports[0].Protocol = v1.ProtocolUDP }, func(s *v1.Service) bool {
		return meta.IsStatusConditionTrue(s.Status.Conditions, v1.LoadBalancerPortsError)
	})
	step("an external load balancer", sim.UDP, func(s *v1.Service) bool {
		return s.Annotations["networking.gke.io/target-pool"] != "" && meta.IsStatusConditionFalse(s.Status.Conditions, v1.LoadBalancerPortsError)
	})
	step("an internal one in its place", gcesim.Internal, func(s *v1.Service) bool {
		return s.Annotations["networking.gke.io/backend-service"] != "" && s.Annotations["networking.gke.io/target-pool"] == "" &&
			slices.Contains(s.Finalizers, "gke.networking.io/l4-ilb-v1") && !slices.Contains(s.Finalizers, "gke.networking.io/l4-netlb-v1")
	})
	step("the end of its finalizers", func(s *v1.Service) { s.Spec.Type = v1.ServiceTypeNodePort }, func(s *v1.Service) bool { return len(s.Finalizers) == 0 })
	must(t, lab.SameResources(l.Cloud.Resources(), empty))
}

func TestGCEAndKMSRefuseBadInputByName(t *testing.T) {
	cloud := gcesim.Start()
	t.Cleanup(cloud.Close)
	path := filepath.Join(t.TempDir(), "gce.conf")
	must(t, os.WriteFile(path, []byte(cloud.Config()), 0o600))
	gce, key := "--cloud-provider=gce --cloud-config="+path+" ", "--key-uri="+gcesim.Key
	for _, c := range []struct{ args, want string }{
		{gce + "--allocate-node-cidrs --cluster-cidr=10.0.0.0/8 --node-cidr-mask-size=25", "run kube-controller-manager with: --allocate-node-cidrs=true " +
			"--cidr-allocator-type=RangeAllocator --configure-cloud-routes=false --cluster-cidr=10.0.0.0/8 --node-cidr-mask-size=25"},
		{gce + "--allocate-node-cidrs --cidr-allocator-type=IPAMFromCloud", "IPAMFromCloud is not supported; use CloudAllocator"},
		{gce + "--allocate-node-cidrs --cidr-allocator-type=CloudAllocator --service-cluster-ip-range=x", `"x" is not a range`},
		{gce + "--allocate-node-cidrs --controllers=*,-nodeipam", "finding the API server"},
		{gce + "--enable-l4-deny-firewall", "--enable-l4-deny-firewall (provider gce): deny firewalls are not supported"},
		{gce + "--enable-multi-networking=true", "--enable-multi-networking (provider gce): it is for GKE"},
		{gce + "--controllers=*,gke-service", "l4-regional-external-legacy and networking.gke.io/l4-regional-internal-legacy are not supported"},
		{gce + "--cloud-provider-gce-lb-src-cidrs=10.0.0.1", "--cloud-provider-gce-lb-src-cidrs: want IPv4 ranges"},
		{"--cloud-provider=aws --enable-multi-project", "--enable-multi-project is a flag of provider gce, not of aws"},
		{"--cloud-provider=aws --allocate-node-cidrs --cidr-allocator-type=CloudAllocator", "provider aws reports no pod CIDRs"},
		{"kms " + gce, "must not be empty"},
		{"kms --cloud-provider=aws " + key, "provider aws has no keys"},
		{"kms " + gce + key + "/cryptoKeyVersions/1", "--key-uri: want projects/"},
		{"kms " + gce + key + " --path-to-unix-socket=" + path, "exists and is not a socket"},
	} {
		cmd := exec.CommandContext(t.Context(), ccm, strings.Fields(c.args)...)
		cmd.Env = slices.Concat(sim.DeadEnd, cloud.Env(), []string{"AWS_EC2_METADATA_DISABLED=true"})
		output, err := cmd.CombinedOutput()
		simtest.Fails(t, err, "exit status 1")
		simtest.Mentions(t, string(output), c.want)
	}
}
