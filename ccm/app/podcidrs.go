package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	stockconfig "k8s.io/cloud-provider/app/config"

	"github.com/cloudkeel/cloudkeel/internal/podcidr"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	podCIDRController, podCIDRControllerAlias = "node-ipam-controller", "nodeipam"

	cloudAllocator, rangeAllocator = "CloudAllocator", "RangeAllocator"
)

// maskFlags are read only by kube-controller-manager's RangeAllocator.
var maskFlags = []string{"node-cidr-mask-size", "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6"}

// podCIDROptions are the allocator's flags, beyond the framework's two.
type podCIDROptions struct {
	flags        *pflag.FlagSet
	serviceRange string
	// families is empty if the allocator is off.
	families []v1.IPFamily
}

func (o *podCIDROptions) addFlags(flags *pflag.FlagSet) {
	o.flags = flags
	flags.StringVar(&o.serviceRange, "service-cluster-ip-range", "",
		"The Services' ranges. With --cidr-allocator-type=CloudAllocator, a Node gets a pod CIDR of each family here, in this order. The default is IPv4.")
	for _, name := range maskFlags {
		flags.Int32(name, 0, "Has no effect: the cloud sizes the ranges.")
	}
}

// completePodCIDRs ignores --allocate-node-cidrs where the stock manager does:
// with a provider that has no allocator.
func (o *options) completePodCIDRs(provider providers.Provider) error {
	shared := o.stock.KubeCloudShared
	capable := slices.Contains(provider.Capabilities(), driver.PodCIDRs)
	switch {
	case !shared.AllocateNodeCIDRs || !o.runs(podCIDRController):
		return nil
	case !capable && shared.CIDRAllocatorType == cloudAllocator:
		return fmt.Errorf("--cidr-allocator-type=%s: provider %s reports no pod CIDRs; %s", cloudAllocator, provider.Name, o.allocateElsewhere())
	case !capable:
		return nil
	case shared.CIDRAllocatorType == rangeAllocator:
		return fmt.Errorf("--cidr-allocator-type=%s is not supported; %s", rangeAllocator, o.allocateElsewhere())
	case shared.CIDRAllocatorType != cloudAllocator:
		return fmt.Errorf("--cidr-allocator-type=%s is not supported; use %s", shared.CIDRAllocatorType, cloudAllocator)
	}
	return o.podCIDRs.findFamilies()
}

// allocateElsewhere spells out the flags that hand the work to kube-controller-manager.
func (o *options) allocateElsewhere() string {
	flags := "--allocate-node-cidrs=true --cidr-allocator-type=" + rangeAllocator + " --configure-cloud-routes=false --cluster-cidr=" + o.stock.KubeCloudShared.ClusterCIDR
	o.podCIDRs.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			flags += " --" + flag.Name + "=" + flag.Value.String()
		}
	})
	return "set --allocate-node-cidrs=false here, and run kube-controller-manager with: " + flags
}

func (o *podCIDROptions) findFamilies() error {
	if strings.TrimSpace(o.serviceRange) == "" {
		o.families = []v1.IPFamily{v1.IPv4Protocol}
		return nil
	}
	ranges, err := parseRanges("service-cluster-ip-range", o.serviceRange)
	o.families = slicesx.Map(ranges, podcidr.FamilyOf)
	return err
}

func startPodCIDRs(ctx context.Context, config *stockconfig.CompletedConfig, cloud *providers.Cloud, families []v1.IPFamily) (started bool, err error) {
	if len(families) == 0 {
		return false, nil
	}
	if !cloud.Supports(driver.PodCIDRs) {
		return false, errors.New("the provider's config turns pod CIDRs off")
	}
	client, err := config.ClientBuilder.Client("node-controller")
	if err != nil {
		return false, err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	allocator := &podcidr.Allocator{
		Driver: cloud.Driver(), Client: client, Families: families,
		Recorder: broadcaster.NewRecorder(scheme.Scheme, v1.EventSource{Component: podCIDRController}),
	}
	if err := allocator.Watch(config.SharedInformers.Core().V1().Nodes()); err != nil {
		return false, err
	}
	go allocator.Run(ctx)
	return true, nil
}
