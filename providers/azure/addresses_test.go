package azure

import (
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

func TestAnInternalServiceGetsAPrivateFrontendAndNoPublicIP(t *testing.T) {
	r := newCluster(t)
	dynamic := r.Ensure(sim.Service("dynamic", annotate(internal)))
	fixed := r.Ensure(sim.Service("fixed", annotate(internal, "load-balancer-internal-subnet=frontends"), func(s *v1.Service) { s.Spec.LoadBalancerIP = "10.1.9.9" }))
	r.Equal("addresses", []string{address(dynamic)[:5], address(fixed)}, []string{"10.0.", "10.1.9.9"})
	f := r.balancer("kubernetes-internal").Properties.FrontendIPConfigurations[1]
	r.Equal("frontend", append(slicesx.Map(f.Zones, opt.Val), *f.Name), []string{"1", "2", "3", cloudprovider.DefaultLoadBalancerName(fixed) + "-frontends"})
	r.Equal("public IP writes", len(r.Kit.Calls().Of("PUT publicipaddresses")), 0)
	r.expectRules()

	_, err := r.TryEnsure(fixed, annotate("load-balancer-ipv4=10.9.9.9"))
	simtest.Fails(t, err, "10.9.9.9 is outside the subnet frontends")
}

func TestAnInternalAddressSurvivesANewFrontendName(t *testing.T) {
	r := newCluster(t)
	service := r.Ensure(sim.Service("web", annotate(internal)))
	r.Equal("address", address(r.Ensure(service, annotate("load-balancer-internal-subnet=nodes"))), address(service))
}

func TestAFrontendKeepsItsZonesAtANewAddress(t *testing.T) {
	r := newCluster(t)
	service := r.Ensure(sim.Service("web", annotate(internal)))
	r.server.Do(func(s *azuresim.State) {
		s.Balancer("kubernetes-internal").Properties.FrontendIPConfigurations[0].Zones = nil
	})
	r.Equal("address", address(r.Ensure(service, annotate("load-balancer-ipv4=10.0.9.9"))), "10.0.9.9")
}

func TestOurPublicIPIsDeletedByItsTagEvenWhenTheServiceNamesItsAddress(t *testing.T) {
	r := newCluster(t)
	service := r.Ensure(sim.Service("web"))
	ip := r.publicIP(address(service))
	r.Equal("tags", plainTags(ip.Tags), map[string]string{"k8s-azure-service": "default/web", "k8s-azure-cluster-name": "kubernetes"})
	r.Equal("name and zones", append(slicesx.Map(ip.Zones, opt.Val), *ip.Name), []string{"1", "2", "3", "kubernetes-" + cloudprovider.DefaultLoadBalancerName(service)})
	service.Spec.LoadBalancerIP = address(service)
	r.Settled(service)
	r.Delete(service)
	r.expectNothingLeft()
}

func TestAPublicIPWithAnOldReleasesTagsIsOursAndAnotherClustersIsNot(t *testing.T) {
	for cluster, kept := range map[string]bool{"kubernetes": false, "other": true} {
		r := newCluster(t)
		service := r.Ensure(sim.Service("web"))
		ip := r.publicIP(address(service))
		r.server.Do(func(*azuresim.State) {
			ip.Tags = tags{"Service": new("default/web"), "kubernetes-cluster-name": &cluster}
		})
		r.Settled(service)
		r.Delete(service)
		r.Equal("kept for cluster "+cluster, r.publicIP(address(service)) != nil, kept)
	}
}

func TestGoingInternalDeletesOurPublicIPAndComingBackLeavesNothingInternal(t *testing.T) {
	r := newCluster(t)
	public := r.Ensure(sim.Service("web"))
	private := r.Ensure(public, annotate(internal, "load-balancer-ipv4=10.0.9.9"))
	r.Equal("address", address(private), "10.0.9.9")
	r.Equal("public parts gone", []bool{r.publicIP(address(public)) == nil, r.balancer("kubernetes") == nil}, []bool{true, true})
	r.expectRules()
	r.expectMembers(private, r.machines...)

	public = r.Ensure(private, annotate("load-balancer-internal", "load-balancer-ipv4"))
	r.Equal("internal load balancer gone", r.balancer("kubernetes-internal") == nil, true)
	r.Delete(public)
	r.expectNothingLeft()
}

func TestAMisspeltInternalIsPrivateWhenNewAndNeedsTheOptInOtherwise(t *testing.T) {
	r := newCluster(t)
	misspelt := annotate("load-balancer-internal=True")
	r.Equal("new address", address(r.Ensure(sim.Service("new", misspelt)))[:3], "10.")
	simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerWarning"), `write "true"`)
	old := r.Ensure(sim.Service("old"))
	r.Equal("old address", address(r.Ensure(old, misspelt)), address(old))
	r.Equal("with the opt-in", address(r.Ensure(old, misspelt, sim.Annotate("cloudkeel.io/", "allow-disruptive-changes=true")))[:3], "10.")
}

func TestTheUsersPublicIPInAnotherGroupIsNeverWritten(t *testing.T) {
	r := newCluster(t, `"tags": "env=test"`)
	service := r.Ensure(sim.Service("web", annotate("pip-name="+azuresim.RemoteIP, "load-balancer-resource-group="+azuresim.OtherGroup, "pip-tags=a=b")))
	r.Equal("address", address(service), azuresim.RemoteIPAddress)
	r.Delete(service)
	r.expectNothingLeft()
	r.Equal("writes to it", len(r.Kit.Calls().Of("PUT publicipaddresses")), 0)
}

func TestAPublicIPThatCannotBeUsedIsAnErrorBeforeAnyWrite(t *testing.T) {
	r := newCluster(t)
	for setting, want := range map[string]string{
		"pip-name=nope": `no public IP named "nope"`, "load-balancer-ipv4=192.0.2.9": "no public IP with the address 192.0.2.9", "pip-name=vm-1-ip": "is in use by",
	} {
		service, err := r.TryEnsure(sim.Service("web", annotate(setting)))
		simtest.Fails(t, err, want)
		r.Delete(service)
	}
	r.Equal("writes", r.Kit.Calls().Writes().Operations(), []string(nil))
}

func TestOurPublicIPIsSharedAndGoesWithItsLastService(t *testing.T) {
	r := newCluster(t)
	first := r.Ensure(sim.Service("first", annotate("dns-label-name=shop")))
	sameAddress := annotate("load-balancer-ipv4=" + address(first))
	_, err := r.TryEnsure(sim.Service("rival", sameAddress))
	simtest.Fails(t, err, "port 80 of the shared address is in use")
	_, err = r.TryEnsure(sim.Service("second", sim.Ports(443), sameAddress, annotate("dns-label-name=mine")))
	simtest.Fails(t, err, "DNS label from the Service default/first")

	second := r.Ensure(sim.Service("second", sim.Ports(443), sameAddress))
	r.Equal("users", servicesTag.in(r.publicIP(address(first)).Tags), "default/first,default/second")
	r.Delete(first)
	r.Equal("tags", plainTags(r.publicIP(address(first)).Tags), map[string]string{"k8s-azure-service": "default/second", "k8s-azure-cluster-name": "kubernetes"})
	r.expectRules("allow Tcp 443 from Internet to " + address(first))
	r.Settled(second)
	r.Delete(second)
	r.expectNothingLeft()
}

func TestTheFirstUserOfASharedAddressCanMoveAway(t *testing.T) {
	for move, shared := range map[string][]string{"pip-name": {userIP}, "load-balancer-ipv4=10.0.9.10": {internal, "load-balancer-ipv4=10.0.9.9"}} {
		r := newCluster(t)
		first, second := r.Ensure(sim.Service("first", annotate(shared...))), r.Ensure(sim.Service("second", sim.Ports(443), annotate(shared...)))
		r.Equal("shared address", address(second), address(first))
		moved := r.Ensure(first, annotate(move))
		r.Equal("moved", address(moved) != address(second), true)
		r.Settled(moved)
		r.Settled(second)
		r.Delete(second)
		r.Delete(moved)
		r.expectNothingLeft()
	}
}

func TestTheDNSLabelIsSetLeftAndCleared(t *testing.T) {
	r := newCluster(t)
	service := sim.Service("web")
	for _, step := range [][2]string{{"dns-label-name=one", "one"}, {"dns-label-name=two", "two"}, {"dns-label-name", "two"}, {"dns-label-name=", ""}} {
		service = r.Ensure(service, annotate(step[0]))
		r.Equal("label after "+step[0], opt.Val(opt.Val(r.publicIP(address(service)).Properties.DNSSettings).DomainNameLabel), step[1])
		r.Settled(service)
	}
}

func TestNewIPTagsOrANewPrefixReplaceThePublicIP(t *testing.T) {
	r := newCluster(t)
	plain := r.Ensure(sim.Service("web"))
	tagged := r.Ensure(plain, annotate("pip-ip-tags=RoutingPreference=Internet"))
	r.Equal("IP tag", *r.publicIP(address(tagged)).Properties.IPTags[0].Tag, "Internet")
	prefixed := r.Ensure(tagged, annotate("pip-prefix-id="+azuresim.Prefix))
	r.Equal("prefix", *r.publicIP(address(prefixed)).Properties.PublicIPPrefix.ID, azuresim.Prefix)
	r.Equal("earlier ones gone", []bool{r.publicIP(address(plain)) == nil, r.publicIP(address(tagged)) == nil}, []bool{true, true})
	r.expectRules("allow Tcp 80 from Internet to " + address(prefixed))
	r.Settled(prefixed)
}

func TestAFailedPublicIPIsWrittenAgain(t *testing.T) {
	r := newCluster(t)
	service := r.Ensure(sim.Service("web"))
	ip := r.publicIP(address(service))
	r.server.Do(func(*azuresim.State) { ip.Properties.ProvisioningState = new(armnetwork.ProvisioningStateFailed) })
	r.Equal("writes", r.Calls(func() { r.Ensure(service) }).Writes().Operations(), []string{"PUT publicipaddresses"})
}

func TestTagsAreAddedAndRemovedOnlyUnderSystemTags(t *testing.T) {
	r := newCluster(t, `"tags": "env=test, old=1"`, `"tagsMap": {"ENV": "prod"}`)
	service := r.Ensure(sim.Service("web", annotate("pip-tags=env=web,k8s-azure-service=default/other")))
	r.editBalancer(func(lb *armnetwork.LoadBalancer) { lb.Tags["aks-x"] = new("y") })
	r.reconfigure(`"tags": ""`)
	r.Settled(service)
	r.reconfigure(`"systemTags": "aks-"`)
	r.Ensure(service)
	r.Equal("load balancer", plainTags(r.balancer("kubernetes").Tags), map[string]string{"ENV": "prod", "aks-x": "y"})
	r.Equal("security group", plainTags(look(r, (*azuresim.State).Firewall).Tags), map[string]string{"ENV": "prod"})
	r.Equal("public IP", plainTags(r.publicIP(address(service)).Tags),
		map[string]string{"env": "web", "k8s-azure-service": "default/web", "k8s-azure-cluster-name": "kubernetes"})
}

func TestIPv6AndDualStackServicesAreServedInEachFamily(t *testing.T) {
	for _, pools := range []string{`"vmType": "vmss"`, azuresim.IPPools} {
		r := newRig(t, pools).dualStack().withNodes()
		both := r.Ensure(sim.Service("both", families("IPv6", "IPv4"), sim.From("192.0.2.0/24", "2001:db8:1::/48")))
		only := r.Ensure(sim.Service("only", families("IPv6")))
		private := r.Ensure(sim.Service("private", families("IPv4", "IPv6"), annotate(internal, "load-balancer-ipv6=fd00::99")))
		r.expectRules("allow Tcp 80 from 192.0.2.0/24 to "+address(both), "allow Tcp 80 from 2001:db8:1::/48 to "+both.Status.LoadBalancer.Ingress[1].IP,
			"allow Tcp 80 from Internet to "+address(only))
		r.Equal("private IPv6", private.Status.LoadBalancer.Ingress[1].IP, "fd00::99")
		a, b := cloudprovider.DefaultLoadBalancerName(both), cloudprovider.DefaultLoadBalancerName(only)
		r.Equal("rules and pools", slicesx.Map(r.balancer("kubernetes").Properties.LoadBalancingRules, func(rule *armnetwork.LoadBalancingRule) string {
			return *rule.Name + " " + idOf(rule.Properties.BackendAddressPool.ID).name()
		}), []string{a + "-TCP-80 kubernetes", a + "-TCP-80-IPv6 kubernetes-IPv6", b + "-TCP-80 kubernetes-IPv6"})
		r.expectMembers(only, r.machines...)
		exposure, err := r.server.Inspect(private)
		r.Must(err)
		r.Equal("internal node ports", []int32{exposure.Ports[0].NodePort, exposure.Ports[1].NodePort}, []int32{0, private.Spec.Ports[0].NodePort})

		both = r.Ensure(both, families("IPv4"))
		r.Equal("addresses when single-stack", len(both.Status.LoadBalancer.Ingress), 1)
		for _, service := range []*v1.Service{both, only, private} {
			r.Settled(service)
			r.Delete(service)
		}
		r.expectNothingLeft()
	}
}
