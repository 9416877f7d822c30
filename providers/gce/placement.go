package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/metadata"
	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// layoutAge is how long the region's zones and the network's subnet are reused.
const layoutAge = time.Hour

// autoModeRange holds the subnets that an auto-mode network makes for itself.
var autoModeRange = netip.MustParsePrefix("10.128.0.0/9")

// placement is where the cluster is.
type placement struct {
	project, region, localZone string
	// hostProject holds the network, its firewalls and its routes.
	hostProject string
	network     link
}

func (p placement) sharedVPC() bool { return p.hostProject != p.project }

func (c *cloud) findPlacement(ctx context.Context) (placement, error) {
	p := placement{project: c.cfg.ProjectID, localZone: c.cfg.LocalZone}
	network := c.cfg.NetworkName
	for _, setting := range []struct {
		value     *string
		key, path string
	}{
		{&p.project, "project-id", "project/project-id"},
		{&p.localZone, "local-zone", "instance/zone"},
		{&network, "network-name", "instance/network-interfaces/0/network"},
	} {
		if *setting.value != "" {
			continue
		}
		reply, err := metadata.GetWithContext(ctx, setting.path)
		if err != nil {
			return p, fmt.Errorf("%s is not set in the config, and the metadata server did not give it: %w", setting.key, err)
		}
		*setting.value = lastPart(strings.TrimSpace(reply))
	}
	p.region = regionOf(p.localZone)

	var err error
	if p.project, err = c.projectID(ctx, p.project); err != nil {
		return p, err
	}
	if p.hostProject, err = c.projectID(ctx, cmp.Or(c.cfg.NetworkProjectID, p.project)); err != nil {
		return p, err
	}
	if p.network = linkOf(network); p.network.project() == "" {
		p.network = globalLink(p.hostProject, "networks", network)
	}
	return p, nil
}

// projectID turns a project's number into its ID, which links and provider IDs use.
func (c *cloud) projectID(ctx context.Context, project string) (string, error) {
	if strings.Trim(project, "0123456789") != "" {
		return project, nil
	}
	found, err := read(ctx, c.api.Projects.Get(project).Fields("name"))
	if err != nil {
		return "", fmt.Errorf("finding the ID of project %s: %w", project, err)
	}
	return found.Name, nil
}

func (c *cloud) readZones(ctx context.Context) ([]string, error) {
	zones := []string{c.localZone}
	call := c.api.Zones.List(c.project).Filter("name eq "+regexp.QuoteMeta(c.region)+"-[^-]+").Fields("nextPageToken", "items/name")
	err := call.Pages(ctx, func(page *compute.ZoneList) error {
		zones = append(zones, slicesx.Map(page.Items, func(z *compute.Zone) string { return z.Name })...)
		return nil
	})
	if err = classify(err); errors.Is(err, driver.ErrForbidden) {
		return nil, nil // remembered too, so that every lookup does not ask again
	}
	return slicesx.SortedSet(zones), err
}

// regionZones returns the region's zones or, if they may not be listed, the
// local one and those that Nodes are in.
func (c *cloud) regionZones(ctx context.Context) (zones []string, complete bool, err error) {
	if zones, err = c.zones.Recent(ctx, layoutAge); err != nil || zones != nil {
		return zones, true, err
	}
	return slicesx.SortedSet(append(c.zonesOfNodes(), c.localZone)), false, nil
}

// homeSubnet is where internal addresses come from unless a Service says otherwise.
type homeSubnet struct {
	// link is empty on a legacy network, and on a custom-mode one with no
	// subnetwork-name.
	link   link
	legacy bool
}

func (c *cloud) subnetNamed(name string) link {
	if l := linkOf(name); l.project() != "" {
		return l
	}
	return regionalLink(c.hostProject, c.region, "subnetworks", name)
}

func (c *cloud) readHomeSubnet(ctx context.Context) (homeSubnet, error) {
	if c.cfg.SubnetworkName != "" {
		return homeSubnet{link: c.subnetNamed(c.cfg.SubnetworkName)}, nil
	}
	network, err := read(ctx, c.api.Networks.Get(c.network.project(), c.network.name()))
	if err != nil {
		return homeSubnet{}, fmt.Errorf("reading network %s: %w", c.network.name(), err)
	}
	if !network.AutoCreateSubnetworks {
		return homeSubnet{legacy: network.IPv4Range != ""}, nil
	}
	subnets, err := c.readSubnets(ctx, network)
	if err != nil {
		return homeSubnet{}, fmt.Errorf("reading the subnets of network %s: %w", c.network.name(), err)
	}
	for _, subnet := range subnets {
		if cidr, err := netip.ParsePrefix(subnet.IpCidrRange); err == nil && autoModeRange.Contains(cidr.Addr()) {
			return homeSubnet{link: linkOf(subnet.SelfLink)}, nil
		}
	}
	return homeSubnet{}, nil
}

// readSubnets returns the network's subnets in the region.
func (c *cloud) readSubnets(ctx context.Context, network *compute.Network) (subnets []*compute.Subnetwork, err error) {
	links := slicesx.Where(linksOf(network.Subnetworks), func(l link) bool { return l.part("regions") == c.region })
	err = classify(c.api.Subnetworks.List(c.network.project(), c.region).Pages(ctx, func(page *compute.SubnetworkList) error {
		subnets = append(subnets, slicesx.Where(page.Items, func(s *compute.Subnetwork) bool { return slices.Contains(links, linkOf(s.SelfLink)) })...)
		return nil
	}))
	if !errors.Is(err, driver.ErrForbidden) {
		return subnets, err
	}
	for _, l := range links {
		subnet, err := read(ctx, c.api.Subnetworks.Get(l.project(), c.region, l.name()))
		if err != nil {
			return nil, err
		}
		subnets = append(subnets, subnet)
	}
	return subnets, nil
}
