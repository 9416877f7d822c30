package aws

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// sharedAttachments is what most instance types allow, less the root volume.
// Network interfaces count against it.
const sharedAttachments = 27

// ebsHost finds volumes on an instance. It needs no credentials.
type ebsHost struct{ metadata *imds.Client }

func openHosts(ctx context.Context, file config.File, _ driver.Env) ([]driver.VolumeHost, error) {
	cfg, err := decodeConfig(ctx, file)
	if err != nil {
		return nil, err
	}
	sdk, err := loadSDKSettings(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return []driver.VolumeHost{ebsHost{imds.NewFromConfig(sdk)}}, nil
}

func (ebsHost) Kind() driver.VolumeKind { return ebsKind }

func (h ebsHost) LocalNode(ctx context.Context, _ string) (driver.LocalNode, error) {
	id, err := readMetadata(ctx, h.metadata, "instance-id")
	if err != nil {
		return driver.LocalNode{}, err
	}
	zone, err := readMetadata(ctx, h.metadata, "placement/availability-zone")
	if err != nil {
		return driver.LocalNode{}, err
	}
	interfaces, err := readMetadata(ctx, h.metadata, "network/interfaces/macs")
	if err != nil {
		return driver.LocalNode{}, err
	}
	topology := map[string]string{v1.LabelOSStable: runtime.GOOS}
	for _, key := range ebsKind.ZoneKeys {
		topology[key] = zone
	}
	return driver.LocalNode{ID: id, Topology: topology, MostVolumes: max(sharedAttachments-len(strings.Fields(interfaces)), 1)}, nil
}

// Locate goes by serial. Only a Xen disk has none, and is known by its name.
func (ebsHost) Locate(_ context.Context, ref driver.VolumeRef) (driver.Source, error) {
	_, id, err := splitVolumeHandle(ref.ID)
	if err != nil {
		return driver.Source{}, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	serial := strings.ReplaceAll(id, "-", "")
	matches := func(device driver.BlockDevice) bool {
		if len(device.Serials) == 0 && strings.HasPrefix(device.Name, "xvd") {
			return device.Name == xenName(ref.Device)
		}
		return slices.Contains(device.Serials, serial)
	}
	options, err := formatOptions(ref)
	return driver.Source{Disk: &driver.Disk{Matches: matches, FormatOptions: options}}, err
}

// formatOptions passes only numbers on, whatever a PersistentVolume holds.
func formatOptions(ref driver.VolumeRef) (options []string, err error) {
	if ref.FSType == "" {
		return nil, nil
	}
	attribute := func(name string) string { return ref.Attributes[strings.ToLower(name)] }
	for _, option := range []struct {
		key      annotation.Key[int32]
		ext, xfs string
	}{
		{blockSize, "-b %d", "-b size=%d"}, {inodeSize, "-I %d", "-i size=%d"},
		{bytesPerInode, "-i %d", ""}, {inodeCount, "-N %d", ""}, {clusterSize, "-C %d", ""},
	} {
		text := attribute(option.key.Name())
		if text == "" {
			continue
		}
		pattern := map[string]string{"ext2": option.ext, "ext3": option.ext, "ext4": option.ext, "xfs": option.xfs}[ref.FSType]
		number, err := strconv.ParseUint(text, 10, 32)
		if err != nil || pattern == "" {
			return nil, fmt.Errorf("%w: %s=%q is not a setting for %s", driver.ErrInvalid, option.key.Name(), text, ref.FSType)
		}
		options = append(options, strings.Fields(fmt.Sprintf(pattern, number))...)
	}
	if strings.EqualFold(attribute(bigAlloc.Name()), "true") {
		if ref.FSType != "ext4" {
			return nil, fmt.Errorf("%w: %s is not a setting for %s", driver.ErrInvalid, bigAlloc.Name(), ref.FSType)
		}
		options = append(options, "-O", "bigalloc")
	}
	return options, nil
}
