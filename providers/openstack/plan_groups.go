package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/attributestags"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	// portsAtOnce is how many ports are changed side by side.
	portsAtOnce = 8
	// groupNamesAge is how long the names of the project's groups are reused.
	groupNamesAge = 10 * time.Minute
)

// rule is a security group rule, as far as we set it.
type rule struct {
	direction, protocol, source string
	from, to                    int
}

func (r rule) String() string { return fmt.Sprintf("%s %d from %s", r.protocol, r.from, r.source) }

func ruleOf(r rules.SecGroupRule) rule {
	return rule{r.Direction, strings.ToLower(r.Protocol), r.RemoteIPPrefix, r.PortRangeMin, r.PortRangeMax}
}

func (r rule) options(groupID string) rules.CreateOpts {
	family := rules.EtherType4
	if strings.Contains(r.source, ":") {
		family = rules.EtherType6
	}
	return rules.CreateOpts{
		SecGroupID: groupID, Direction: rules.RuleDirection(r.direction), EtherType: family, Protocol: rules.RuleProtocol(r.protocol),
		RemoteIPPrefix: r.source, PortRangeMin: r.from, PortRangeMax: r.to,
	}
}

// groupFiltersClients reports whether the Nodes see the clients' own addresses,
// and have a group to filter them with.
func (p *planner) groupFiltersClients() bool {
	return p.cfg.LoadBalancer.Provider == ovnProvider && p.cfg.LoadBalancer.ManageSecurityGroups
}

// ownGroups returns the groups with the Service's name for one, which holds its UID.
func (p *planner) ownGroups(ctx context.Context) ([]groups.SecGroup, error) {
	found, err := neutronGroups.List(ctx, p.Network, url.Values{"name": {p.names.group()}})
	if !p.cfg.LoadBalancer.ManageSecurityGroups && lacksGroups(err) {
		return nil, nil
	}
	return slicesx.Where(found, func(g groups.SecGroup) bool { return g.Name == p.names.group() }), err
}

// lacksGroups reports a cloud or a user without security groups.
func lacksGroups(err error) bool { return osapi.NotFound(err) || errors.Is(err, driver.ErrForbidden) }

func (c *cloud) readGroupNames(ctx context.Context) (sets.Set[string], error) {
	found, err := neutronGroups.List(ctx, c.Network, url.Values{"fields": {"id", "name"}})
	if lacksGroups(err) {
		return nil, nil
	}
	return sets.New(slicesx.Map(found, func(g groups.SecGroup) string { return g.Name })...), err
}

// formerGroupDeletions removes a group from when groups were managed. None is
// being made now, so an old list of names shows whether to look for one.
func (p *planner) formerGroupDeletions(ctx context.Context) ([]driver.Change, error) {
	names, err := p.groupNames.Recent(ctx, groupNamesAge)
	if !names.Has(p.names.group()) {
		return nil, err
	}
	own, err := p.ownGroups(ctx)
	return slicesx.Map(own, p.groupDeletion), err
}

// planGroup adds the changes that open the Nodes' ports. It returns those that
// close them, which are due once the listeners have changed.
func (p *planner) planGroup(ctx context.Context) (tidy []driver.Change, err error) {
	if !p.cfg.LoadBalancer.ManageSecurityGroups {
		return p.formerGroupDeletions(ctx)
	}
	own, err := p.ownGroups(ctx)
	if err != nil {
		return nil, err
	}
	if len(own) == 0 {
		opts := groups.CreateOpts{Name: p.names.group(), Description: p.names.groupDescription()}
		p.plan.Add(replanning(change(driver.Create, groupKind, opts.Name, "", func(ctx context.Context) error { return groups.Create(ctx, p.Network, opts).Err })))
		return nil, nil
	}
	group := own[0]
	wanted, err := p.wantedRules(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range slicesx.Where(group.Rules, func(r rules.SecGroupRule) bool { return !slices.Contains(wanted, ruleOf(r)) }) {
		removal := change(driver.Delete, "security group rule", r.ID, "", func(ctx context.Context) error { return rules.Delete(ctx, p.Network, r.ID).Err })
		// A new group lets everything out, which it must not do to the Nodes even briefly.
		if r.Direction == string(rules.DirEgress) {
			p.plan.Add(removal)
		} else {
			tidy = append(tidy, removal)
		}
	}
	if missing := slicesx.Without(wanted, slicesx.Map(group.Rules, ruleOf)); len(missing) > 0 {
		opts := slicesx.Map(missing, func(r rule) rules.CreateOpts { return r.options(group.ID) })
		p.plan.Add(change(driver.Update, groupKind, group.Name, "allow "+strings.Join(slicesx.Map(missing, rule.String), ", "), func(ctx context.Context) error {
			return rules.CreateBulk(ctx, p.Network, opts).Err
		}))
	}
	return tidy, p.planAttachment(ctx, group)
}

func (p *planner) planGroupBackends(ctx context.Context) error {
	if !p.cfg.LoadBalancer.ManageSecurityGroups {
		return nil
	}
	own, err := p.ownGroups(ctx)
	if len(own) == 0 {
		return err
	}
	return p.planAttachment(ctx, own[0])
}

func (p *planner) wantedRules(ctx context.Context) ([]rule, error) {
	id, err := p.memberSubnet(ctx)
	if err != nil {
		return nil, err
	}
	subnet, err := p.subnet(ctx, id)
	if err != nil {
		return nil, err
	}
	var wanted []rule
	allow := func(protocol string, port int32, sources ...string) {
		for _, source := range sources {
			if r := (rule{string(rules.DirIngress), protocol, source, int(port), int(port)}); port != 0 && !slices.Contains(wanted, r) {
				wanted = append(wanted, r)
			}
		}
	}
	clients := []string{subnet.CIDR}
	if p.groupFiltersClients() {
		clients = p.spec.sourceRanges
	}
	allow("tcp", p.req.Service.Spec.HealthCheckNodePort, subnet.CIDR)
	for _, port := range p.req.Service.Spec.Ports {
		allow(strings.ToLower(protocolOf(port)), port.NodePort, clients...)
	}
	return wanted, nil
}

// planAttachment puts the group on the ports that have the members' addresses.
// Upstream leaves out those beyond the member subnet, so they need the opt-in.
func (p *planner) planAttachment(ctx context.Context, group groups.SecGroup) error {
	byServer := map[string]target{}
	var servers []string
	for _, t := range slicesx.Where(p.targets, func(t target) bool { return t.server != "" }) {
		byServer[t.server], servers = t, append(servers, t.server)
	}
	nodePorts, err := p.portsOf(ctx, servers...)
	if err != nil {
		return err
	}
	memberSubnet, err := p.memberSubnet(ctx)
	if err != nil {
		return err
	}
	var within, beyond []port
	for _, port := range nodePorts {
		switch subnet, holds := port.subnetOf(byServer[port.DeviceID].address); {
		case !holds || !port.Secured || slices.Contains(port.SecurityGroups, group.ID):
		case subnet == memberSubnet:
			within = append(within, port)
		default:
			beyond = append(beyond, port)
		}
	}
	attach := func(list []port, where string, fallback driver.Fallback) {
		if len(list) == 0 {
			return
		}
		attachment := change(driver.Update, groupKind, group.Name, fmt.Sprintf("attach it to %d Node ports %s subnet %s", len(list), where, memberSubnet),
			func(ctx context.Context) error { return p.setGroup(ctx, list, group.ID, true) })
		attachment.WithoutOptIn = fallback
		p.plan.Add(attachment)
	}
	attach(within, "in", driver.Proceed)
	attach(beyond, "outside", driver.Skip)
	return nil
}

func (p *planner) groupDeletion(group groups.SecGroup) driver.Change {
	return p.disruptive(change(driver.Delete, groupKind, group.Name, group.ID, func(ctx context.Context) error {
		attached, err := p.portsWhere(ctx, "security_groups", group.ID, func(port port) bool { return slices.Contains(port.SecurityGroups, group.ID) })
		if err != nil {
			return err
		}
		if err := p.setGroup(ctx, attached, group.ID, false); err != nil {
			return err
		}
		return groups.Delete(ctx, p.Network, group.ID).Err
	}))
}

// setGroup attaches a group to ports, or detaches it.
func (c *cloud) setGroup(ctx context.Context, list []port, groupID string, attached bool) error {
	var work errgroup.Group
	work.SetLimit(portsAtOnce)
	for _, listed := range list {
		work.Go(func() error {
			// Old releases of upstream also tagged the port with the group's ID.
			if !attached && slices.Contains(listed.Tags, groupID) {
				if err := osapi.IgnoreNotFound(attributestags.Delete(ctx, c.Network, "ports", listed.ID, groupID).Err); err != nil {
					return err
				}
			}
			return osapi.IgnoreNotFound(c.editPort(ctx, listed.ID, func(p port) *ports.UpdateOpts {
				if slices.Contains(p.SecurityGroups, groupID) == attached {
					return nil
				}
				ids := append([]string{}, slicesx.Without(p.SecurityGroups, []string{groupID})...)
				if attached {
					ids = append(ids, groupID)
				}
				return &ports.UpdateOpts{SecurityGroups: &ids}
			}))
		})
	}
	return work.Wait()
}
