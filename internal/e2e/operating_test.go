package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/operator"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	vspheresim "github.com/cloudkeel/cloudkeel/internal/sim/vsphere"
)

// console runs the operator's commands on a lab.
type console struct {
	*testing.T
	*lab.Lab
	// flags are the manager's, beyond the lab's own.
	flags []string
}

// run returns the standard output, and checks the exit status.
func (c console) run(status int, args ...string) string {
	c.Helper()
	cmd := exec.CommandContext(c.Context(), ccm, slices.Concat(args[:1],
		[]string{"--cloud-provider=" + c.Provider, "--cloud-config=" + c.ConfigPath, "--kubeconfig=" + c.Kubeconfig}, c.flags, args[1:])...)
	cmd.Env = slices.Concat([]string{"HOME=" + c.Dir}, sim.DeadEnd, c.Cloud.Env())
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	c.Logf("ccm %s\n%s%s", strings.Join(args, " "), stdout, &stderr)
	if cmd.ProcessState.ExitCode() != status {
		c.Fatalf("it ended with %v, want status %d", err, status)
	}
	return string(stdout)
}

// look is run for a command that must write nothing.
func (c console) look(status int, args ...string) string {
	c.Helper()
	c.Cloud.Kit().Reset()
	before := c.versions()
	output := c.run(status, args...)
	if writes := c.Cloud.Kit().Calls().Writes(); len(writes) > 0 {
		c.Errorf("it wrote to the cloud: %q", writes.Operations())
	}
	if after := c.versions(); !slices.Equal(before, after) {
		c.Errorf("it changed the cluster from %q to %q", before, after)
	}
	return output
}

// versions names each object that a provider might write, with its version.
func (c console) versions() (all []string) {
	for _, resource := range []string{"nodes", "services", "configmaps", "events"} {
		var list metav1.PartialObjectMetadataList
		must(c.T, json.Unmarshal(get(c.Client.CoreV1().RESTClient().Get().Resource(resource).DoRaw(c.Context()))(c.T), &list))
		for _, item := range list.Items {
			all = append(all, item.Name+"@"+item.ResourceVersion)
		}
	}
	return all
}

// grant gives a subject the rules in the whole cluster.
func (c console) grant(subject rbacv1.Subject, rules ...rbacv1.PolicyRule) {
	meta := metav1.ObjectMeta{Name: subject.Name}
	get(c.Client.RbacV1().ClusterRoles().Create(c.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{}))(c.T)
	get(c.Client.RbacV1().ClusterRoleBindings().Create(c.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}, Subjects: []rbacv1.Subject{subject},
	}, metav1.CreateOptions{}))(c.T)
}

func coreRule(resources string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: strings.Fields(resources), Verbs: verbs}
}

func TestDoctorPlanAndOrphans(t *testing.T) {
	for _, name := range sim.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			features := get(sim.Lookup(name))(t).Features
			c := console{t, startLab(t, name), []string{"--cluster-name=prod", "--cluster-cidr=" + lab.PodRange, "--route-reconciliation-period=1s"}}
			// The rules are those in docs/operating.md.
			c.grant(rbacv1.Subject{Kind: rbacv1.UserKind, Name: "reader"}, coreRule("nodes services", "list", "watch"), coreRule("configmaps namespaces", "get"))
			asReader := "--kubeconfig=" + get(c.AddUser("reader"))(t)
			get(c.Join(t.Context(), 2))(t)
			if features.LoadBalancers {
				must(t, c.CreateServices(t.Context(), sim.Service("kept")))
			}
			simtest.Mentions(t, c.look(2, "plan"), "initialise")

			withKept := c.manage(features)
			var plan operator.Plan
			must(t, json.Unmarshal([]byte(c.look(0, "plan", "-o", "json", asReader)), &plan))
			if len(plan.Objects) < 2 {
				t.Errorf("the plan looked at %v", plan.Objects)
			}
			simtest.Mentions(t, c.look(0, "doctor", asReader), "2 of 2 map to an instance")

			if features.LoadBalancers {
				simtest.Mentions(t, c.look(0, "orphans", asReader), "default/lost", "1 proven")
				simtest.Mentions(t, c.run(0, "orphans", "--delete", asReader), "1 deleted")
				must(t, lab.SameResources(c.Cloud.Resources(), withKept))
			} else {
				simtest.Mentions(t, c.look(0, "orphans", "--delete"), "manages no load balancers")
			}

			c.Cloud.Kit().Inject(sim.Always(sim.Denied))
			simtest.Mentions(t, c.look(1, "doctor"), "FAILED", "Cure: ")
		})
	}
}

// manage runs the manager until all is settled. It leaves the orphan of one more
// Service, and returns the cloud's resources without that.
func (c console) manage(features sim.Features) (resources []string) {
	t, ctx := c.T, c.Context()
	manager := startCCM(t, c.Lab, c.flags...)
	get(c.AwaitInitialized(ctx))(t)
	if features.Routes {
		get(c.AwaitRoutes(ctx))(t)
	}
	if !features.LoadBalancers {
		manager.Kill()
		return nil
	}
	get(c.AwaitAddresses(ctx))(t)
	await(t, c.Lab, "the Nodes behind the load balancer", func() bool {
		exposure, err := c.Cloud.Inspect(&get(c.Services(ctx))(t)[0])
		return err == nil && len(exposure.Ports) > 0 && len(exposure.Ports[0].Nodes) == 2
	})
	resources = c.Cloud.Resources()
	must(t, c.CreateServices(ctx, sim.Service("lost")))
	get(c.AwaitAddresses(ctx))(t)
	manager.Terminate()
	must(t, manager.Wait())

	services := c.Client.CoreV1().Services(metav1.NamespaceDefault)
	get(services.Patch(ctx, "lost", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}))(t)
	must(t, services.Delete(ctx, "lost", metav1.DeleteOptions{}))
	return resources
}

func TestVSphereTakesUpstreamsFlagAndServiceAccount(t *testing.T) {
	t.Parallel()
	c := console{T: t, Lab: startLab(t, "vsphere")}
	inline := fmt.Sprintf("user = %s\npassword = %s\n", vspheresim.User, vspheresim.Password)
	config := strings.Replace(c.Cloud.Config(), inline, "secret-name = vcenter\nsecret-namespace = kube-system\nsecret-nmae = x\n", 1)
	must(t, os.WriteFile(c.ConfigPath, []byte(config), 0o600))
	simtest.Mentions(t, c.look(1, "doctor"), `secrets "vcenter" not found`, "secret-nmae")

	get(c.Client.CoreV1().Secrets(metav1.NamespaceSystem).Create(t.Context(), &v1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "vcenter"},
		StringData: map[string]string{"127.0.0.1.username": vspheresim.User, "127.0.0.1.password": vspheresim.Password},
	}, metav1.CreateOptions{}))(t)
	c.grant(rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: "vsphere-cloud-controller-manager"}, coreRule("secrets", "get"))
	get(c.Join(t.Context(), 1))(t)
	startCCM(t, c.Lab, "--use-service-account-credentials", "--node-labels=team=web")
	if node := get(c.AwaitInitialized(t.Context()))(t)[0]; node.Labels["team"] != "web" {
		t.Errorf("the Node has the labels %v", node.Labels)
	}
}
