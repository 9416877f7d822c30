package azure

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cloudkeel/cloudkeel/internal/csi/csitest"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

var volumeVariants = []drivertest.VolumeVariant{{Name: "Disk"}, {Name: "File", Driver: shareKind.Name}}

func TestCSISanity(t *testing.T) {
	csitest.Sanity(t, func(t *testing.T) csitest.Harness {
		_, harness := startSimulator(t)
		return harness
	}, volumeVariants...)
}

func TestParameterAnnotationReference(t *testing.T) {
	simtest.Reference(t, "../../docs/providers/azure.md", "disk parameters", diskParameters)
	simtest.Reference(t, "../../docs/providers/azure.md", "share parameters", shareParameters)
}

// plugin is the CSI driver on an instance of a uniform scale set.
type plugin struct {
	*rig
	csitest.Driver
}

func startPlugin(t *testing.T, name string) plugin {
	r := newRig(t)
	return plugin{r, csitest.Start(t, r.Harness, name)}
}

func (p plugin) provision(parameters class) *csi.Volume {
	p.Helper()
	reply, err := p.Driver.CreateVolume(p.Context(), &csi.CreateVolumeRequest{
		Name: "data", Parameters: parameters, VolumeCapabilities: []*csi.VolumeCapability{csitest.FileSystem("")},
		AccessibilityRequirements: &csi.TopologyRequirement{Requisite: []*csi.Topology{{Segments: class{diskZoneKey: "eastus-2"}}}},
	})
	p.Must(err)
	return reply.GetVolume()
}

func (p plugin) publish(volume *csi.Volume) class {
	p.Helper()
	reply, err := p.ControllerPublishVolume(p.Context(), &csi.ControllerPublishVolumeRequest{
		VolumeId: volume.GetVolumeId(), NodeId: p.Instance.VolumeNodeID, VolumeCapability: csitest.FileSystem(""), VolumeContext: volume.GetVolumeContext(),
	})
	p.Must(err)
	return reply.GetPublishContext()
}

func (p plugin) stage(volume *csi.Volume, published class, path string) error {
	_, err := p.NodeStageVolume(p.Context(), &csi.NodeStageVolumeRequest{
		VolumeId: volume.GetVolumeId(), PublishContext: published, StagingTargetPath: path,
		VolumeCapability: csitest.FileSystem(""), VolumeContext: volume.GetVolumeContext(),
	})
	return err
}

func (p plugin) unstage(volume *csi.Volume, path string) {
	p.Helper()
	_, err := p.NodeUnstageVolume(p.Context(), &csi.NodeUnstageVolumeRequest{VolumeId: volume.GetVolumeId(), StagingTargetPath: path})
	p.Must(err)
}

func (p plugin) mounted() (devices []string) {
	for _, point := range p.Machine.Mounter.MountPoints {
		devices = append(devices, filepath.Base(point.Device)+" "+point.Type)
	}
	return devices
}

func TestAManagedDiskIsCreatedAttachedMountedDetachedAndDeleted(t *testing.T) {
	p, path := startPlugin(t, ""), t.TempDir()
	volume := p.provision(class{"kind": "managed", "fsType": "xfs"})
	p.Equal("topology", volume.GetAccessibleTopology()[0].GetSegments(), class{diskZoneKey: "eastus-2"})
	published := p.publish(volume)
	p.Equal("publish context", published, class{"LUN": "0"})
	p.Must(p.stage(volume, published, path))
	p.Equal("mounts", p.mounted(), []string{"sdx xfs"})
	p.unstage(volume, path)
	_, err := p.ControllerUnpublishVolume(p.Context(), &csi.ControllerUnpublishVolumeRequest{VolumeId: volume.GetVolumeId(), NodeId: p.Instance.VolumeNodeID})
	p.Must(err)
	_, err = p.DeleteVolume(p.Context(), &csi.DeleteVolumeRequest{VolumeId: volume.GetVolumeId()})
	p.Must(err)
	p.Equal("the disk is gone", p.disk(volume.GetVolumeId()) == nil, true)
}

func TestTheDeviceWaitEndsAndAFormattedDiskIsNotFormattedAgain(t *testing.T) {
	p, path := startPlugin(t, ""), t.TempDir()
	volume := p.provision(nil)
	p.Equal("staging a disk that is not there", status.Code(p.stage(volume, class{"LUN": "0"}, path)), codes.Aborted)
	published := p.publish(volume)
	for range 2 {
		p.Must(p.stage(volume, published, path))
		p.unstage(volume, path)
	}
	p.Equal("formats", len(slicesx.Where(p.Machine.Commands(), func(command string) bool { return command[:4] == "mkfs" })), 1)
}

func TestTwoDisksOfOneNameInDifferentGroupsAreMountedApart(t *testing.T) {
	p := startPlugin(t, "")
	for _, parameters := range []class{nil, {"resourceGroup": azuresim.OtherGroup}} {
		volume := p.provision(parameters)
		p.Must(p.stage(volume, p.publish(volume), t.TempDir()))
	}
	p.Equal("mounts", p.mounted(), []string{"sdx ext4", "sdw ext4"})
}

func TestADiskFollowsAPreferredMachineThatIsInNoZone(t *testing.T) {
	p := startPlugin(t, "")
	none, zonal := &csi.Topology{Segments: class{diskZoneKey: ""}}, &csi.Topology{Segments: class{diskZoneKey: "eastus-2"}}
	reply, err := p.Driver.CreateVolume(p.Context(), &csi.CreateVolumeRequest{
		Name: "data", VolumeCapabilities: []*csi.VolumeCapability{csitest.Raw()},
		AccessibilityRequirements: &csi.TopologyRequirement{Preferred: []*csi.Topology{none, zonal}},
	})
	p.Must(err)
	p.Equal("topology", reply.GetVolume().GetAccessibleTopology()[0].GetSegments(), none.GetSegments())
}

func TestAShareIsMountedWithTheKeyInItsSecret(t *testing.T) {
	p := startPlugin(t, shareKind.Name)
	p.Must(p.stage(p.provision(nil), nil, t.TempDir()))
	p.Equal("mounts", p.mounted(), []string{"data cifs"})
}

func TestAShareThatOnlyAnAccountsKeyReachesIsNeverCalledDeleted(t *testing.T) {
	p := startPlugin(t, shareKind.Name)
	_, err := p.DeleteVolume(p.Context(), &csi.DeleteVolumeRequest{VolumeId: "cluster-rg#elsewhere#data", Secrets: class{keyField: "a2V5"}})
	p.Equal("code", status.Code(err), codes.FailedPrecondition)
}

func TestANodeNeedsNoConfigAndTakesOneKeyFromAny(t *testing.T) {
	for text, want := range map[string]string{
		"": defaultMetadataEndpoint, leastConfig: defaultMetadataEndpoint,
		"\ufeffsubscriptionId: s\r\nINSTANCEMETADATAENDPOINT: http://127.0.0.1:1/": "http://127.0.0.1:1",
	} {
		file, err := config.Read("azure.json", strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		host, err := providers.OpenHost(t.Context(), Name, "", file) // which calls nothing
		if err != nil {
			t.Fatal(err)
		}
		if got := host.(diskHost).metadata.endpoint; got != want {
			t.Errorf("the config %q gives the endpoint %s, want %s", text, got, want)
		}
	}
}

func FuzzVolumeHandle(f *testing.F) {
	c := &cloud{cfg: Config{SubscriptionID: azuresim.Subscription, ResourceGroup: "cluster-rg"}}
	for _, seed := range []string{
		string(c.cfg.diskHandle("Group", "Data")), "https://account.blob.core.windows.net/vhds/data.vhd",
		"group#account#share", "#account#share#pv#namespace", "group#account#share#disk.vhd##", "group#account#share##pvc-1#default#" + azuresim.Subscription,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, handle string) {
		for _, d := range c.VolumeDrivers() {
			canonical, err := d.ParseVolumeID(handle)
			if err != nil {
				continue
			}
			if again, err := d.ParseVolumeID(canonical); err != nil || again != canonical {
				t.Errorf("%q gives %q, which gives %q, %v", handle, canonical, again, err)
			}
			if filepath.Clean(canonical) != canonical {
				t.Errorf("%q gives %q, which leads elsewhere as a path", handle, canonical)
			}
		}
	})
}
