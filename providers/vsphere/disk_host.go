package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// defaultSerialFile has the BIOS UUID in vCenter's byte order, which
// product_uuid may not.
const defaultSerialFile = "/sys/class/dmi/id/product_serial"

var wwnForm = regexp.MustCompile(`^[0-9a-f]{32}$`)

// diskHost finds disks in a guest. It never calls vCenter.
type diskHost struct {
	serialFile string
	labels     Labels
	client     kubernetes.Interface
}

func openHosts(ctx context.Context, file config.File, _ driver.Env) ([]driver.VolumeHost, error) {
	cfg, warnings, err := (&reading{env: newEnvironment(os.Environ()), onNode: true}).decode(file)
	providers.LogWarnings(ctx, warnings)
	if err != nil {
		return nil, err
	}
	return []driver.VolumeHost{&diskHost{serialFile: cmp.Or(cfg.Nodes.SerialFile, defaultSerialFile), labels: cfg.Labels}}, nil
}

func (*diskHost) Kind() driver.VolumeKind { return diskKind }

// Initialize implements driver.Initializer.
func (h *diskHost) Initialize(_ context.Context, cluster driver.Cluster) { h.client = cluster.Client }

func (h *diskHost) LocalNode(ctx context.Context, nodeName string) (driver.LocalNode, error) {
	serial, err := os.ReadFile(h.serialFile)
	if err != nil {
		return driver.LocalNode{}, err
	}
	digits, isVM := strings.CutPrefix(plainHex(strings.TrimSpace(string(serial))), "vmware")
	if !isVM || !wwnForm.MatchString(digits) {
		return driver.LocalNode{}, fmt.Errorf("%s does not hold the serial number of a VMware VM", h.serialFile)
	}
	node := driver.LocalNode{ID: strings.Join([]string{digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]}, "-"), MostVolumes: mostDisks}
	// The provisioner refuses a node with no topology at all.
	node.Topology = map[string]string{v1.LabelOSStable: runtime.GOOS}
	if h.labels.fromTags() || h.labels.ClusterAsZone {
		err = h.addZone(ctx, nodeName, node.Topology)
	}
	return node, err
}

// addZone repeats the labels that the manager gave the Node. It has them under
// the tag categories' names too, as upstream's PersistentVolumes do.
func (h *diskHost) addZone(ctx context.Context, nodeName string, topology map[string]string) error {
	if h.client == nil {
		return errors.New("zones are on, so the node needs Kubernetes to read its Node")
	}
	node, err := h.client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	zone, region := node.Labels[v1.LabelTopologyZone], node.Labels[v1.LabelTopologyRegion]
	// The kubelet asks only once, so an early answer would stick.
	if zone == "" && (h.labels.fromTags() || node.Spec.ProviderID == "") {
		return fmt.Errorf("zones are on, and Node %s has no label %s yet", nodeName, v1.LabelTopologyZone)
	}
	for _, label := range [][2]string{
		{topologyDomain + h.labels.Zone, zone}, {topologyDomain + h.labels.Region, region}, {diskKind.ZoneKeys[0], zone}, {diskKind.RegionKey, region},
	} {
		if key, value := label[0], label[1]; value != "" && len(validation.IsQualifiedName(key)) == 0 {
			topology[key] = value
		}
	}
	return nil
}

// Locate goes by the disk's UUID, which a guest sees only under disk.EnableUUID.
func (*diskHost) Locate(_ context.Context, ref driver.VolumeRef) (driver.Source, error) {
	wwn := plainHex(ref.Device)
	if !wwnForm.MatchString(wwn) {
		return driver.Source{}, fmt.Errorf("%w: the attachment's %s is %q, which is no disk's UUID", driver.ErrInvalid, diskKind.DeviceKey, ref.Device)
	}
	return driver.Source{Disk: &driver.Disk{Matches: func(device driver.BlockDevice) bool { return slices.Contains(device.Serials, wwn) }}}, nil
}
