package simtest

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers"
)

// clusterName is the framework's default, which the recordings were made with.
const clusterName = "kubernetes"

// ReplayTakeover takes over what upstream left in each of the provider's
// scenarios, from the recordings in the working directory's testdata.
func ReplayTakeover(t *testing.T, provider string) {
	definition, err := sim.Lookup(provider)
	check(t, err)
	if len(definition.Scenarios) == 0 {
		t.Fatalf("%s has no scenarios", provider)
	}
	for _, scenario := range definition.Scenarios {
		t.Run(scenario.Name, func(t *testing.T) {
			recording, err := sim.LoadRecording(sim.RecordingPath(scenario.Name))
			check(t, err)
			if len(recording.Nodes) == 0 || len(recording.Services) != len(scenario.Services) {
				t.Fatal("the recording is not of this scenario; make it anew with `make takeover RECORD=1`")
			}
			cloud, err := definition.Start()
			check(t, err)
			t.Cleanup(cloud.Close)
			check(t, cloud.Load(recording.Cloud))

			harness := Harness{Provider: provider, Cloud: cloud, Config: scenario.ConfigFor(cloud)}
			opened, err := harness.Open(t.Context(), func(s *providers.Settings) { s.Clock = fakeclock.New() })
			check(t, err)
			r := replay{T: t, Recording: recording, provider: opened, cluster: fakecluster.New(t)}
			r.cluster.Attach(opened)

			r.restoreConfigMaps()
			r.adoptNodes()
			r.adoptServices()
			r.adoptRoutes()
			if writes := cloud.Kit().Calls().Writes(); len(writes) > 0 {
				t.Errorf("the takeover wrote to the cloud: %q", writes.Operations())
			}
			r.deleteAll()
			r.equal("resources after deleting everything", cloud.Resources(), recording.Empty)
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type replay struct {
	*testing.T
	*sim.Recording
	provider *providers.Cloud
	cluster  *fakecluster.Cluster
	nodes    []*v1.Node
}

func (r *replay) equal(what string, got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(v1.LoadBalancerIngress{}, "IPMode")); diff != "" {
		r.Errorf("%s (-upstream +ours):\n%s", what, diff)
	}
}

func (r *replay) restoreConfigMaps() {
	for _, configMap := range r.ConfigMaps {
		_, err := r.cluster.Client.CoreV1().ConfigMaps(configMap.Namespace).Create(r.Context(), &configMap, metav1.CreateOptions{})
		check(r.T, err)
	}
}

// adoptNodes also checks that a new Node would get what upstream gave the old.
func (r *replay) adoptNodes() {
	instances, _ := r.provider.InstancesV2()
	for i := range r.Nodes {
		node := r.cluster.PutNode(&r.Nodes[i])
		r.nodes = append(r.nodes, node)
		fresh := node.DeepCopy()
		fresh.Spec.ProviderID, fresh.Labels = "", nil
		metadata, err := instances.InstanceMetadata(r.Context(), fresh)
		check(r.T, err)
		r.equal("provider ID", metadata.ProviderID, node.Spec.ProviderID)
		r.equal("addresses", metadata.NodeAddresses, node.Status.Addresses)
		r.equal("type, zone and region", []string{metadata.InstanceType, metadata.Zone, metadata.Region},
			[]string{node.Labels[v1.LabelInstanceTypeStable], node.Labels[v1.LabelTopologyZone], node.Labels[v1.LabelTopologyRegion]})
		for key, value := range metadata.AdditionalLabels {
			r.equal("label "+key, value, node.Labels[key])
		}
	}
}

func (r *replay) adoptServices() {
	balancer, _ := r.provider.LoadBalancer()
	for i := range r.Services {
		r.cluster.PutService(&r.Services[i])
	}
	for i := range r.Services {
		service := r.cluster.Service(&r.Services[i])
		status, err := balancer.EnsureLoadBalancer(r.Context(), clusterName, service, r.nodes)
		check(r.T, err)
		check(r.T, balancer.UpdateLoadBalancer(r.Context(), clusterName, service, r.nodes))
		r.equal("status of "+service.Name, *status, service.Status.LoadBalancer)
		r.equal("Service "+service.Name, r.cluster.Service(service), service)
	}
}

func (r *replay) adoptRoutes() {
	routes, supported := r.provider.Routes()
	if !supported {
		return
	}
	listed, err := routes.ListRoutes(r.Context(), clusterName)
	check(r.T, err)
	got, want := map[string]string{}, map[string]string{}
	for _, route := range listed {
		got[route.DestinationCIDR] = string(route.TargetNode)
	}
	for _, node := range r.nodes {
		want[node.Spec.PodCIDR] = node.Name
	}
	r.equal("routes", got, want)
}

func (r *replay) deleteAll() {
	balancer, _ := r.provider.LoadBalancer()
	for i := range r.Services {
		check(r.T, balancer.EnsureLoadBalancerDeleted(r.Context(), clusterName, &r.Services[i]))
	}
	if routes, supported := r.provider.Routes(); supported {
		listed, err := routes.ListRoutes(r.Context(), clusterName)
		check(r.T, err)
		for _, route := range listed {
			check(r.T, routes.DeleteRoute(r.Context(), clusterName, route))
		}
	}
}
