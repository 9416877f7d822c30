package openstack

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/commas"
)

// placement is where a load balancer's addresses come from. Any part may be empty.
type placement struct {
	port, subnet, network string
	memberSubnet          string
	floatingNetwork       string
	floatingSubnet        subnetChoice
}

// subnetChoice picks subnets by ID, or else by name and tags.
type subnetChoice struct{ id, name, tags string }

func (p Placement) floatingSubnet() subnetChoice {
	return subnetChoice{p.FloatingSubnetID, p.FloatingSubnet, p.FloatingSubnetTags}
}

// readPlacement keeps upstream's orders of precedence, which differ from one
// setting to the next.
func (r *specReader) readPlacement(classes map[string]Placement) {
	name := annClass.Get(r.Reader)
	class, known := classes[name]
	if name == "" {
		class = Placement{}
	} else if !known {
		annClass.Reject(r.Reader, "the config has no such class; it has: "+cmp.Or(strings.Join(slices.Sorted(maps.Keys(classes)), ", "), "none"))
	}
	subnet, network := annSubnet.Get(r.Reader), annNetwork.Get(r.Reader)
	annotated := subnetChoice{annFloatingSubnetID.Get(r.Reader), annFloatingSubnet.Get(r.Reader), annFloatingTags.Get(r.Reader)}
	if _, err := namePattern(annotated.name); err != nil {
		annFloatingSubnet.Reject(r.Reader, err.Error())
	}
	p := placement{
		port:            annPort.Get(r.Reader),
		subnet:          cmp.Or(subnet, class.SubnetID, r.cfg.SubnetID),
		network:         cmp.Or(network, class.NetworkID, r.cfg.NetworkID),
		memberSubnet:    cmp.Or(annMemberSubnet.Get(r.Reader), class.MemberSubnetID, r.cfg.MemberSubnetID, r.cfg.SubnetID, subnet, class.SubnetID),
		floatingNetwork: cmp.Or(class.FloatingNetworkID, r.overriding(annFloatingNetwork, r.cfg.FloatingNetworkID)),
		floatingSubnet:  cmp.Or(class.floatingSubnet(), annotated, r.cfg.floatingSubnet()),
	}
	if !r.spec.internal {
		p.subnet, p.network = cmp.Or(class.SubnetID, p.subnet), cmp.Or(class.NetworkID, p.network)
	}
	r.spec.placement = p
}

// namePattern reads [!]glob or [!]~regex. No pattern matches every name.
func namePattern(pattern string) (func(name string) bool, error) {
	if pattern == "" {
		return func(string) bool { return true }, nil
	}
	pattern, negated := strings.CutPrefix(pattern, "!")
	expression, isRegex := strings.CutPrefix(pattern, "~")
	if !isRegex {
		expression = strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
	}
	compiled, err := regexp.Compile("^(?:" + expression + ")$")
	if err != nil {
		return nil, errors.New("what follows ~ is not a regular expression")
	}
	return func(name string) bool { return compiled.MatchString(name) != negated }, nil
}

// tagsMatch reads [!][&]a,b. No pattern matches all tags.
func tagsMatch(pattern string, tags []string) bool {
	pattern, negated := strings.CutPrefix(pattern, "!")
	pattern, needsAll := strings.CutPrefix(pattern, "&")
	wanted, present := commas.Split(pattern), 0
	for _, tag := range wanted {
		if slices.Contains(tags, tag) {
			present++
		}
	}
	return len(wanted) == 0 || (present == len(wanted) || present > 0 && !needsAll) != negated
}
