package openstack

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
)

func guestOf(host *v1.Service, name string, port int32, edits ...func(*v1.Service)) *v1.Service {
	return sim.Service(name, append(edits, sim.Ports(port), ossim.Annotate("load-balancer-id="+idOf(host)))...)
}

// rewriteNames replaces text throughout the cloud.
func (r *rig) rewriteNames(old, replacement string) {
	dump, err := r.sim.Dump()
	r.Must(err)
	r.Must(r.sim.Load([]byte(strings.ReplaceAll(string(dump), old, replacement))))
}

func TestASharedLoadBalancerGoesWithItsLastUser(t *testing.T) {
	for _, ownerFirst := range []bool{true, false} {
		r := newRig(t, managedGroups)
		first := r.Ensure(sim.Service("web"))
		last := r.Ensure(guestOf(first, "guest", 81))
		r.Equal("address", addressOf(last), addressOf(first))
		r.Settled(first)
		if !ownerFirst {
			first, last = last, first
		}
		r.Delete(first)
		r.Equal("listeners", len(r.cloud().Listeners), 1)
		r.Settled(last)
		r.Delete(last)
		r.expectEmpty()
	}
}

func TestSharingIsRefused(t *testing.T) {
	r := newRig(t)
	host, private := r.Ensure(sim.Service("web")), r.Ensure(sim.Service("private", ossim.Internal("true")))
	r.refused(guestOf(host, "guest", 80, ossim.Annotate("x-forwarded-for=true")), "port 80", "not this Service's")
	r.refused(guestOf(host, "guest", 81, ossim.Internal("true")), "internal Service cannot share")
	r.refused(guestOf(private, "guest", 81), "no floating IP")
	r.Ensure(guestOf(host, "guest", 81))
	third := guestOf(host, "third", 82)
	r.refused(third, "max-shared-lb is 2")
	r.Equal("writes to delete a refused guest", r.writes(func() { r.Delete(r.Cluster.Service(third)) }), []string(nil))
	r.configure("max-shared-lb = 3")
	r.Ensure(third)
}

func TestAUsersOwnLoadBalancerIsLeftAsItWas(t *testing.T) {
	r := newRig(t)
	host := r.Ensure(sim.Service("web"))
	r.sim.With(func(s *ossim.State) {
		s.Balancers[0].Name, s.Balancers[0].Tags, s.Listeners[0].Tags = "theirs", nil, nil
	})
	before := r.cloud()
	guest := r.Ensure(guestOf(host, "guest", 81))
	r.Delete(guest)
	after := r.cloud()
	r.Equal("what is left", []any{after.Balancers, after.Listeners, after.FloatingIPs}, []any{before.Balancers, before.Listeners, before.FloatingIPs})
	r.Equal("annotations", r.Cluster.Service(guest).Annotations, map[string]string{annID.Name(): idOf(host)})
}

func TestAServiceThatMovedStillDeletesItsOldLoadBalancer(t *testing.T) {
	r := newRig(t)
	host := r.Ensure(sim.Service("host", sim.Ports(81)))
	want := r.sim.Resources()
	r.Delete(r.Ensure(r.Ensure(sim.Service("web")), ossim.Annotate("load-balancer-id="+idOf(host))))
	r.Equal("resources", r.sim.Resources(), want)
}

func TestTwoClustersOfOneNameKeepTheirOwnLoadBalancers(t *testing.T) {
	a := newRig(t)
	b := newCluster(t, a.sim, a.Harness, "cluster-b")
	first := a.Ensure(sim.Service("web"))
	want := a.cloud().Pools
	second := b.Ensure(sim.Service("web"))
	a.Equal("load balancers", len(a.cloud().Balancers), 2)
	b.Delete(second)

	copied := sim.Service("web", ossim.Annotate("load-balancer-id="+idOf(first)))
	b.refused(copied, "another cluster's")
	b.Delete(b.Cluster.Service(copied))
	newCluster(t, a.sim, a.Harness, "").refused(sim.Service("web"), "kube-system")
	a.Equal("the first cluster's pools", a.cloud().Pools, want)
}

func TestAnUnmarkedLoadBalancerIsAdoptedAsItIs(t *testing.T) {
	r := newRig(t)
	service := r.Ensure(sim.Service("web"))
	r.sim.With(func(s *ossim.State) {
		s.Balancers[0].Tags, s.Listeners[0].AllowedCIDRs = []string{webName}, nil
		s.Listeners[0].Name, s.Pools[0].Name, s.Pools[0].Members[0].Name, s.Pools[0].Members[0].SubnetID = "", "", "", ""
	})
	service.Annotations = nil
	r.Settled(service)
}

func TestALegacyNamedLoadBalancerIsOwned(t *testing.T) {
	r := newRig(t)
	service := r.Ensure(sim.Service("web"))
	r.sim.With(func(s *ossim.State) {
		s.Balancers[0].Name, s.Balancers[0].Tags, s.Listeners[0].Tags = cloudprovider.DefaultLoadBalancerName(service), nil, nil
	})
	adopted := r.Ensure(service, ossim.Annotate("load-balancer-id"))
	r.Equal("ID", idOf(adopted), idOf(service))
	r.Delete(adopted)
	r.expectEmpty()
}

func TestTwoUnmarkedLoadBalancersOfOneNameAreAnError(t *testing.T) {
	r := newRig(t)
	r.Ensure(sim.Service("one"))
	r.Ensure(sim.Service("two"))
	r.sim.With(func(s *ossim.State) {
		for _, lb := range s.Balancers {
			lb.Name, lb.Tags = webName, nil
		}
	})
	r.refused(sim.Service("web"), "both named")
	r.Equal("deletion fails", r.TryDelete(r.Cluster.Service(sim.Service("web"))) != nil, true)
}

func TestAGuestFromAnotherClusterRenamesNothing(t *testing.T) {
	for _, mark := range []string{markPrefix + "cluster-a", "made-by-upstream"} {
		a := newRig(t)
		host := a.Ensure(sim.Service("web"))
		a.rewriteNames("_kubernetes_", "_east_")
		a.rewriteNames(markPrefix+"cluster-a", mark)
		before := a.cloud()

		b := newCluster(t, a.sim, a.Harness, "cluster-b")
		guest := b.Ensure(guestOf(host, "web", 81, ossim.Annotate("load-balancer-tags=mine")))
		b.Settled(guest)
		b.Equal("tags", b.cloud().Balancers[0].Tags, append(before.Balancers[0].Tags, webName))
		b.Delete(guest)
		after := b.cloud()
		b.Equal("what is left", []any{after.Balancers, after.Listeners, after.Pools}, []any{before.Balancers, before.Listeners, before.Pools})
	}
}

func TestARenamedClusterKeepsItsLoadBalancers(t *testing.T) {
	r := newRig(t, withMonitors)
	owner := r.Ensure(sim.Service("web"))
	guest := r.Ensure(guestOf(owner, "guest", 81))
	want := r.sim.Resources()
	r.rewriteNames("_kubernetes_", "_old_name_")
	r.Ensure(guest)
	r.Ensure(owner)
	r.Equal("resources", r.sim.Resources(), want)
	dump, err := json.Marshal(r.cloud())
	r.Must(err)
	r.Equal("the old name is gone", strings.Contains(string(dump), "old_name"), false)

	r.Delete(guest)
	r.rewriteNames("_kubernetes_", "_old_name_")
	r.rewriteNames(markPrefix, "unmarked")
	r.Delete(owner)
	r.expectEmpty()
}

func TestWithoutKubernetesPermissionsAServiceStillWorks(t *testing.T) {
	r := newRig(t)
	for verb, resource := range map[string]string{"get": "namespaces", "patch": "services", "list": "services"} {
		r.Cluster.Client.(*fake.Clientset).PrependReactor(verb, resource, func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewForbidden(v1.Resource(resource), "", errors.New("no role allows it"))
		})
	}
	service := r.Ensure(sim.Service("web"))
	r.warned("kube-system")
	r.Equal("the warning names the annotation", strings.Contains(r.Cluster.AwaitEvent("LoadBalancerChangeForbidden"), annID.Name()), true)
	r.Settled(service)
	r.Delete(service)
	r.expectEmpty()
}
