package openstack

import (
	"strings"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

func (r *rig) allocate() (address string) {
	r.sim.With(func(s *ossim.State) { address = s.Allocate(ossim.PublicSubnetB).Address })
	return address
}

func (r *rig) floatingIPs() []string {
	return slicesx.Map(r.cloud().FloatingIPs, func(ip *ossim.FloatingIP) string {
		if ip.PortID == "" {
			return ip.Address + " free"
		}
		return ip.Address + " bound"
	})
}

func TestTheFloatingSubnetIsChosen(t *testing.T) {
	r := newRig(t, "floating-subnet = public-b", "floating-network-id = "+ossim.PublicNetwork, `[LoadBalancerClass "a"]`, "floating-subnet-tags = !green")
	for settings, inB := range map[string]bool{
		"":                                      true,
		"floating-subnet=public-?":              false,
		"floating-subnet=!*-a":                  true,
		"floating-subnet=~public-(b|c)":         true,
		"floating-subnet-tags=blue,green":       false,
		"floating-subnet-tags=&blue,green":      true,
		"floating-subnet-tags=!&blue,green":     false,
		"class=a floating-subnet-tags=green":    false,
		"floating-network-id= floating-subnet=": true,
		"floating-subnet-id=" + ossim.PublicSubnet + " floating-subnet=public-b": false,
	} {
		service := r.Ensure(sim.Service("web", ossim.Annotate(strings.Fields(settings)...)))
		r.Equal("in subnet b with "+settings, ipOf(addressOf(service)).As4()[3] > 128, inB)
		r.Delete(service)
	}
}

func TestAFullFloatingSubnetGivesWayToTheNext(t *testing.T) {
	r := newRig(t)
	r.sim.With(func(s *ossim.State) { ossim.Find(s.Subnets, ossim.PublicSubnet).CIDR = "203.0.113.0/32" })
	r.Equal("address", addressOf(r.Ensure(sim.Service("web", ossim.Annotate("floating-subnet-tags=blue")))), "203.0.113.129")
}

func TestWithoutAnExternalNetworkTheVIPIsPublished(t *testing.T) {
	r := newRig(t)
	r.sim.With(func(s *ossim.State) { ossim.Find(s.Networks, ossim.PublicNetwork).External = false })
	r.Equal("address", addressOf(r.Ensure(sim.Service("web"))), r.cloud().Balancers[0].Address)
	r.warned("no external network")
}

func TestOnlyAFloatingIPThatWeMadeIsDeleted(t *testing.T) {
	r := newRig(t)
	own := r.Ensure(sim.Service("own", ossim.At(r.allocate())))
	r.refused(sim.Service("rival", ossim.At(addressOf(own))), "in use")
	r.Delete(own)
	r.Delete(r.Ensure(sim.Service("kept", ossim.Annotate("keep-floatingip=true"))))
	r.Delete(r.Ensure(sim.Service("made")))
	mistyped := r.Ensure(sim.Service("mistyped"))
	ossim.Annotate("keep-floatingip=yes")(mistyped)
	r.Delete(mistyped)
	r.Equal("floating IPs", r.floatingIPs(), []string{"203.0.113.129 free", "203.0.113.1 free", "203.0.113.3 free"})
}

func TestTurningInternalAndBack(t *testing.T) {
	r := newRig(t)
	service := r.Ensure(r.Ensure(sim.Service("web")), ossim.Internal("true"))
	r.Equal("address", addressOf(service), r.cloud().Balancers[0].Address)
	r.Equal("floating IPs", r.floatingIPs(), []string(nil))
	service = r.Ensure(service, ossim.Internal("false"))
	r.Equal("address", addressOf(service), "203.0.113.2")
	r.Ensure(service, ossim.Internal("true"), ossim.Annotate("keep-floatingip=true"))
	r.Equal("floating IPs", r.floatingIPs(), []string{"203.0.113.2 free"})
}

func TestANewLoadBalancerIPIsBoundWithTheOptIn(t *testing.T) {
	r := newRig(t)
	service, wanted := r.Ensure(sim.Service("web")), r.allocate()
	r.Equal("writes without the opt-in", r.writes(func() { service = r.Ensure(service, ossim.At(wanted)) }), []string(nil))
	simtest.Mentions(t, r.Cluster.AwaitEvent("LoadBalancerChangeWithheld"), wanted)

	service = r.Ensure(service, optIn, ossim.At("203.0.113.99"))
	r.warned("203.0.113.99 is not a free floating IP")
	r.Equal("address", addressOf(service), "203.0.113.1")

	service = r.Ensure(service, ossim.At(wanted))
	r.Equal("address", []string{addressOf(service), service.Annotations[annAddress.Name()]}, []string{wanted, wanted})
	r.Ensure(service, ossim.At(r.allocate()))
	r.Equal("floating IPs", r.floatingIPs(), []string{"203.0.113.129 free", "203.0.113.130 bound"})
}

func TestAFailedChangeOfAddressLosesNothing(t *testing.T) {
	r := newRig(t)
	service, wanted := r.Ensure(sim.Service("web", optIn)), r.allocate()
	heal := r.Kit.Inject(once("PUT /floatingips/{id}", func() { r.sim.With(func(s *ossim.State) { s.FloatingIPs[1].Revision++ }) }))
	service, err := r.TryEnsure(service, ossim.At(wanted))
	heal()
	simtest.Fails(t, err, "412")
	r.Equal("floating IPs", r.floatingIPs(), []string{"203.0.113.1 bound", wanted + " free"})

	heal = r.Kit.Inject(sim.Always(sim.Failed, "DELETE /floatingips/{id}"))
	service, err = r.TryEnsure(service)
	heal()
	simtest.Fails(t, err, "500")
	r.Delete(r.Ensure(service))
	r.Equal("floating IPs", r.floatingIPs(), []string{wanted + " free"})
}
