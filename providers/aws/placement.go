package aws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const offInstanceHint = "to run outside EC2, set Region, VPC, SubnetID and KubernetesClusterID"

// placement says where the cluster is.
type placement struct {
	region   string
	vpcID    string
	subnetID string // of last resort
	cluster  clusterID
}

func (c *cloud) findPlacement(ctx context.Context) (placement, error) {
	p := placement{
		region: c.EC2.Options().Region, vpcID: c.cfg.VPC, subnetID: c.cfg.SubnetID,
		cluster: clusterID{id: c.cfg.clusterID(), legacy: c.cfg.KubernetesClusterTag != ""},
	}
	log := klog.FromContext(ctx)
	if c.cfg.offInstance() {
		log.Info("Running off-instance (on-premises, or in another account or cloud); instance metadata is not needed",
			"region", p.region, "vpc", p.vpcID, "clusterID", p.cluster.id)
		return p, nil
	}
	if p.vpcID != "" || p.subnetID != "" {
		log.Info("Warning: VPC and SubnetID are ignored in favour of this instance's own; " + offInstanceHint)
	}

	id, err := readMetadata(ctx, c.IMDS, "instance-id")
	if err != nil {
		return p, fmt.Errorf("%w; %s", err, offInstanceHint)
	}
	self, err := c.describeInstance(ctx, id)
	if err != nil {
		return p, fmt.Errorf("reading this machine's own instance %s: %w", id, err)
	}
	p.vpcID, p.subnetID = opt.Val(self.VpcId), opt.Val(self.SubnetId)
	if p.cluster.id == "" {
		if p.cluster, err = clusterOf(fromEC2Tags(self.Tags)); err != nil {
			return p, fmt.Errorf("this machine's instance %s %w; set KubernetesClusterID or correct its tags", id, err)
		}
	}
	log.Info("Running on an instance", "instance", id, "region", p.region, "vpc", p.vpcID, "clusterID", p.cluster.id)
	return p, nil
}

// LocalInstance answers from the config when running off-instance.
func (c *cloud) LocalInstance(ctx context.Context) (driver.Instance, error) {
	if c.cfg.offInstance() {
		return driver.Instance{Zone: c.cfg.Zone, Region: c.region}, nil
	}
	id, err := readMetadata(ctx, c.IMDS, "instance-id")
	if err != nil {
		return driver.Instance{}, err
	}
	return c.Instance(ctx, driver.Ref{ProviderID: id})
}

func readMetadata(ctx context.Context, client *imds.Client, item string) (string, error) {
	value, err := fetchMetadata(ctx, client, item)
	if err != nil {
		return "", fmt.Errorf("reading %s from the instance metadata service: %w", item, callError{error: err})
	}
	return value, nil
}

func fetchMetadata(ctx context.Context, client *imds.Client, item string) (string, error) {
	if client == nil {
		return "", errors.New("no IMDS client was given")
	}
	reply, err := client.GetMetadata(ctx, &imds.GetMetadataInput{Path: item})
	if err != nil {
		return "", err
	}
	defer reply.Content.Close()
	content, err := io.ReadAll(io.LimitReader(reply.Content, 1<<10))
	value := strings.TrimSpace(string(content))
	if err == nil && value == "" {
		err = errors.New("the answer is empty")
	}
	return value, err
}
