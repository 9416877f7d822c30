package aws

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	ec2PageSize = 1000
	// mostFilterValues leaves room under EC2's limit of 200.
	mostFilterValues = 150
)

// Instance implements driver.Driver.
func (c *cloud) Instance(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	id, named := instanceIDInName(ref.Name)
	switch {
	case ref.ProviderID != "":
		var err error
		if id, err = c.instanceID(ref.ProviderID); err != nil {
			return driver.Instance{}, err
		}
	case strings.HasPrefix(ref.Name, fargatePrefix):
		return driver.Instance{}, errFargate
	case !named:
		return c.instanceByDNSName(ctx, ref.Name)
	}
	instance, err := c.describeInstance(ctx, id)
	if err != nil {
		return driver.Instance{}, err
	}
	return c.translate(instance), nil
}

// describeInstance names the ID rather than filter by it, since only that form
// is sure to work while another zone is down.
func (c *cloud) describeInstance(ctx context.Context, id string) (ec2types.Instance, error) {
	reply, err := c.EC2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	if hasCode(err, "InvalidInstanceID.NotFound") {
		return ec2types.Instance{}, driver.ErrNotFound
	}
	if err != nil {
		return ec2types.Instance{}, err
	}
	for _, reservation := range reply.Reservations {
		for _, instance := range reservation.Instances {
			if opt.Val(instance.InstanceId) == id {
				return instance, nil
			}
		}
	}
	return ec2types.Instance{}, driver.ErrNotFound
}

func (c *cloud) instanceByDNSName(ctx context.Context, name string) (driver.Instance, error) {
	matches, err := c.findInstances(ctx, filter("private-dns-name", name))
	if err != nil {
		return driver.Instance{}, err
	}
	matches = slices.DeleteFunc(matches, func(i driver.Instance) bool {
		return i.Unclaimed || i.State == driver.Terminated || i.NodeName != name
	})
	switch len(matches) {
	case 0:
		return driver.Instance{}, fmt.Errorf("%w: none with the tag %s has this private DNS name", driver.ErrNotFound, c.cluster.tagKey())
	case 1:
		return matches[0], nil
	}
	return driver.Instance{}, fmt.Errorf("several instances have this private DNS name: %s", strings.Join(slicesx.Map(matches, idOf), ", "))
}

// ListInstances returns the instances that have a cluster tag.
func (c *cloud) ListInstances(ctx context.Context) ([]driver.Instance, error) {
	return c.findInstances(ctx, c.cluster.filter())
}

// instancesByID reads instances afresh, leaving out those that are gone.
func (c *cloud) instancesByID(ctx context.Context, ids []string) ([]driver.Instance, error) {
	var instances []driver.Instance
	for batch := range slices.Chunk(ids, mostFilterValues) {
		found, err := c.findInstances(ctx, filter("instance-id", batch...))
		if err != nil {
			return nil, err
		}
		instances = append(instances, found...)
	}
	return instances, nil
}

func (c *cloud) findInstances(ctx context.Context, f ec2types.Filter) ([]driver.Instance, error) {
	pages := ec2.NewDescribeInstancesPaginator(c.EC2,
		&ec2.DescribeInstancesInput{Filters: []ec2types.Filter{f}, MaxResults: new(int32(ec2PageSize))})
	return collect(ctx, pages, func(page *ec2.DescribeInstancesOutput) (instances []driver.Instance) {
		for _, reservation := range page.Reservations {
			instances = append(instances, slicesx.Map(reservation.Instances, c.translate)...)
		}
		return instances
	})
}

func (c *cloud) translate(in ec2types.Instance) driver.Instance {
	id, zone := opt.Val(in.InstanceId), opt.Val(opt.Val(in.Placement).AvailabilityZone)
	interfaces := attachedInterfaces(in)
	instance := driver.Instance{
		ProviderID: providerID(zone, id),
		NodeName:   cmp.Or(opt.Val(in.PrivateDnsName), id),
		Aliases:    []string{id},
		State:      stateOf(opt.Val(in.State).Name),
		Type:       string(in.InstanceType),
		Zone:       zone,
		Region:     c.region,
		Addresses:  addresses(in, interfaces, c.cfg.NodeIPFamilies),
		Interfaces: slicesx.Map(interfaces, func(eni ec2types.InstanceNetworkInterface) driver.Interface {
			return driver.Interface{ID: opt.Val(eni.NetworkInterfaceId), Forwards: eni.SourceDestCheck != nil && !*eni.SourceDestCheck}
		}),
		FirewallGroups: slicesx.Map(in.SecurityGroups, func(g ec2types.GroupIdentifier) string { return opt.Val(g.GroupId) }),
		Unclaimed:      !c.cluster.includes(fromEC2Tags(in.Tags)),
	}
	slices.Sort(instance.FirewallGroups)
	if _, named := instanceIDInName(instance.NodeName); !named && !instance.Unclaimed && instance.State != driver.Terminated {
		instance.Aliases = append(instance.Aliases, instance.NodeName)
	}
	return instance
}

func stateOf(state ec2types.InstanceStateName) driver.State {
	switch state {
	case ec2types.InstanceStateNameRunning:
		return driver.Running
	case ec2types.InstanceStateNameStopped:
		return driver.Stopped
	case ec2types.InstanceStateNameTerminated:
		return driver.Terminated
	default:
		return driver.Changing
	}
}

// attachedInterfaces sorts by device, since EC2 lists them in any order.
func attachedInterfaces(in ec2types.Instance) []ec2types.InstanceNetworkInterface {
	position := func(eni ec2types.InstanceNetworkInterface) []int32 {
		if eni.Attachment == nil {
			return []int32{math.MaxInt32}
		}
		return []int32{opt.Val(eni.Attachment.DeviceIndex), opt.Val(eni.Attachment.NetworkCardIndex)}
	}
	interfaces := slices.DeleteFunc(slices.Clone(in.NetworkInterfaces), func(eni ec2types.InstanceNetworkInterface) bool {
		return eni.Status != ec2types.NetworkInterfaceStatusInUse
	})
	slices.SortStableFunc(interfaces, func(a, b ec2types.InstanceNetworkInterface) int {
		return slices.Compare(position(a), position(b))
	})
	return interfaces
}

func addresses(in ec2types.Instance, interfaces []ec2types.InstanceNetworkInterface, families []string) []v1.NodeAddress {
	var all []v1.NodeAddress
	add := func(kind v1.NodeAddressType, value *string) {
		if address := (v1.NodeAddress{Type: kind, Address: opt.Val(value)}); address.Address != "" && !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	if len(families) == 0 {
		families = []string{familyIPv4}
	}
	for _, family := range families {
		if family == familyIPv6 {
			for _, eni := range interfaces {
				if len(eni.Ipv6Addresses) > 0 {
					add(v1.NodeInternalIP, eni.Ipv6Addresses[0].Ipv6Address)
				}
			}
			continue
		}
		for _, eni := range interfaces {
			add(v1.NodeInternalIP, eni.PrivateIpAddress) // the primary, wherever the list below has it
			for _, ip := range eni.PrivateIpAddresses {
				add(v1.NodeInternalIP, ip.PrivateIpAddress)
			}
		}
		add(v1.NodeExternalIP, in.PublicIpAddress)
		add(v1.NodeInternalDNS, in.PrivateDnsName)
		add(v1.NodeHostName, in.PrivateDnsName)
		add(v1.NodeExternalDNS, in.PublicDnsName)
	}
	return all
}
