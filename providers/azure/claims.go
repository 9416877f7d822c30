package azure

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// A security rule does not record which Service a destination is there for.
// So before the Service takes an address from a rule, it works out what its
// neighbours on the load balancers need at that address.

// anyNode stands for the address of every Node.
var anyNode netip.Addr

type claim struct {
	address  netip.Addr
	protocol string // in lower case
	port     string
}

func portClaim(address netip.Addr, protocol armnetwork.SecurityRuleProtocol, port string) claim {
	return claim{address, strings.ToLower(string(protocol)), port}
}

func denyClaim(address netip.Addr) claim { return claim{address: address} }

// neighbours returns the claims of every other rule on the load balancers, and
// of the Services that those rules belong to.
func (p *planner) neighbours() sets.Set[claim] {
	services := map[string]*v1.Service{}
	if p.req.Services != nil {
		listed, _ := p.req.Services() // without them, every deny rule is taken as needed
		for _, service := range listed {
			services[cloudprovider.DefaultLoadBalancerName(service)] = service
		}
	}
	claims := sets.New[claim]()
	for _, b := range []balancer{p.public, p.private} {
		for _, r := range b.parts().LoadBalancingRules {
			if p.spec.owns(r.Name) {
				continue
			}
			addresses := p.addressesOf(slicesx.Where(b.parts().FrontendIPConfigurations, func(f *frontend) bool { return listensOn(r, f) }))
			prefix := strings.ToLower(servicePrefix.FindString(opt.Val(r.Name)))
			service := services[prefix]
			claimRule(claims, opt.Val(r.Properties), addresses, prefix != "" && service == nil)
			if service != nil {
				claimService(claims, parseSpec(p.cfg, service, !b.internal), append(addresses, statusAddresses(service)...))
			}
		}
	}
	return claims
}

func claimRule(claims sets.Set[claim], r armnetwork.LoadBalancingRulePropertiesFormat, addresses []netip.Addr, mayDeny bool) {
	protocol := armnetwork.SecurityRuleProtocol(opt.Val(r.Protocol))
	if is(r.Protocol, armnetwork.TransportProtocolAll) {
		protocol = armnetwork.SecurityRuleProtocolAsterisk
	}
	for _, address := range addresses {
		claims.Insert(portClaim(address, protocol, fmt.Sprint(opt.Val(r.FrontendPort))))
	}
	if !opt.Val(r.EnableFloatingIP) {
		claims.Insert(portClaim(anyNode, protocol, fmt.Sprint(opt.Val(r.BackendPort))))
		addresses = append(slices.Clip(addresses), anyNode)
	}
	if mayDeny {
		claims.Insert(slicesx.Map(addresses, denyClaim)...)
	}
}

func claimService(claims sets.Set[claim], s spec, addresses []netip.Addr) {
	if !s.floating {
		addresses = []netip.Addr{anyNode}
	}
	for _, address := range slices.Concat(addresses, s.additional) {
		for _, port := range s.access.ports {
			claims.Insert(portClaim(address, securityProtocols[port.protocol], fmt.Sprint(port.number)))
		}
		if s.access.denyOthers || s.err != nil {
			claims.Insert(denyClaim(address))
		}
	}
}
