package aws

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/sharedread"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	zoneIDLabel      = "topology.k8s.aws/zone-id"
	networkNodeLabel = "topology.k8s.aws/network-node-layer-"

	defaultTopologyPattern = `^(hpc|trn|p)[0-9]`
	// zoneLifetime is as good as for ever: an unknown zone causes a new read.
	zoneLifetime = 365 * 24 * time.Hour
)

// labeler finds the Node labels that DescribeInstances does not give.
type labeler struct {
	zones    *sharedread.Value[map[string]ec2types.AvailabilityZone]
	topology *topology
}

func newLabeler(client *ec2.Client, cfg Global, now func() time.Time) *labeler {
	readZones := func(ctx context.Context) (map[string]ec2types.AvailabilityZone, error) {
		reply, err := client.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
		if err != nil {
			return nil, err
		}
		zones := map[string]ec2types.AvailabilityZone{}
		for _, zone := range reply.AvailabilityZones {
			zones[opt.Val(zone.ZoneName)] = zone
		}
		return zones, nil
	}
	// Validate has compiled the pattern.
	required := regexp.MustCompile(cmp.Or(cfg.SupportedTopologyInstanceTypePattern, defaultTopologyPattern))
	return &labeler{zones: sharedread.New(now, readZones), topology: newTopology(client, required, now)}
}

// zone returns the zero value for a zone that EC2 does not list.
func (l *labeler) zone(ctx context.Context, name string) (ec2types.AvailabilityZone, error) {
	zones, err := l.zones.Recent(ctx, zoneLifetime)
	if _, known := zones[name]; err == nil && !known {
		zones, err = l.zones.Fresh(ctx)
	}
	return zones[name], err
}

// NodeLabels implements driver.Labeler.
func (c *cloud) NodeLabels(ctx context.Context, instance driver.Instance, node *v1.Node) (map[string]string, error) {
	labels := map[string]string{}
	if node.Labels[zoneIDLabel] == "" {
		zone, err := c.labels.zone(ctx, instance.Zone)
		if err != nil {
			return nil, err
		}
		if id := opt.Val(zone.ZoneId); id != "" {
			labels[zoneIDLabel] = id
		}
	}
	if node.Labels[networkNodeLabel+"1"] == "" {
		layers, err := c.labels.topology.layers(ctx, instance)
		if err != nil && c.labels.topology.required.MatchString(instance.Type) {
			return nil, fmt.Errorf("instance type %s needs its network topology: %w", instance.Type, err)
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Going on without network topology labels", "node", node.Name)
		}
		for i, layer := range layers {
			labels[fmt.Sprint(networkNodeLabel, i+1)] = layer
		}
	}
	return labels, nil
}
