package azure

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"golang.org/x/sync/errgroup"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	azuresim "github.com/cloudkeel/cloudkeel/internal/sim/azure"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

const setVMWrite = "PUT virtualmachinescalesets/virtualmachines"

type class = map[string]string

// request10GiB asks for a volume in the zone of the uniform scale sets.
func request10GiB(name string, parameters class) volumes.Request {
	return volumes.Request{Name: name, Size: volumes.Range{Least: 10 * driver.GiB}, Zones: []string{"eastus-2"}, Parameters: parameters}
}

func (r *rig) disk(id string) *armcompute.Disk {
	return look(r, func(s *azuresim.State) *armcompute.Disk { return s.Disk(id) })
}

func (r *rig) dataDisks(m drivertest.Machine) []*armcompute.DataDisk {
	return look(r, func(s *azuresim.State) []*armcompute.DataDisk { return s.DataDisks(m) })
}

func (r *rig) tryAttach(volume volumes.Created, m drivertest.Machine) error {
	_, err := r.Volumes().Attach(r.Context(), volume.ID, m.VolumeNodeID, volumes.Use{Attributes: volume.Attributes})
	return err
}

func (r *rig) expectError(err, want error, parts ...string) {
	r.Helper()
	simtest.Fails(r, err, parts...)
	if !errors.Is(err, want) {
		r.Errorf("the error %q is not %q", err, want)
	}
}

func (r *rig) host(m drivertest.Machine, name string) driver.VolumeHost {
	r.Helper()
	host, err := r.Harness.OpenHost(r.Context(), m, name)
	r.Must(err)
	return host
}

func TestEachKindOfMachineFindsItsDisksAndNoOther(t *testing.T) {
	r := newCluster(t)
	for i, want := range []struct {
		topology class
		devices  []string
	}{
		{class{diskZoneKey: "eastus-2", "topology.kubernetes.io/zone": "eastus-2"}, []string{"sdx", "sdw"}},
		{class{diskZoneKey: ""}, []string{"sdx", "sdw"}},
		{class{diskZoneKey: "eastus-3", "topology.kubernetes.io/zone": "eastus-3"}, []string{"nvme0n3", "nvme0n4"}},
	} {
		m := r.machines[i]
		host := r.host(m, "")
		local, err := host.LocalNode(r.Context(), "a-wrong-name")
		r.Must(err)
		r.Equal("node", local, driver.LocalNode{ID: m.NodeName, Topology: want.topology, MostVolumes: 4})
		for lun, device := range want.devices {
			volume := r.CreateVolume(volumes.Request{Name: fmt.Sprint("data-", i, lun), Zones: []string{local.Topology[diskZoneKey]}})
			r.Equal("zones", volume.Zones, []string{local.Topology[diskZoneKey]})
			attachment := r.Attach(volume, m)
			r.Equal("LUN", attachment.Device, fmt.Sprint(lun))
			source, err := host.Locate(r.Context(), driver.VolumeRef{ID: volume.ID, Device: attachment.Device})
			r.Must(err)
			r.Equal("devices", slicesx.Map(slicesx.Where(r.server.Devices(m), source.Disk.Matches), func(d driver.BlockDevice) string { return d.Name }), []string{device})
			defer func() {
				r.Must(r.Volumes().Detach(r.Context(), volume.ID, m.VolumeNodeID))
				r.Must(r.Volumes().Delete(r.Context(), volume.ID))
			}()
		}
	}
}

func TestALUNThatAnotherDiskHasTakenIsNeverMounted(t *testing.T) {
	r := newRig(t)
	m, first := r.inSet("pool"), r.CreateVolume(request10GiB("first", nil))
	stale := r.Attach(first, m)
	r.server.Do(func(s *azuresim.State) { s.DetachAll(m) })
	r.Restart()
	r.Equal("the newcomer's LUN", r.Attach(r.CreateVolume(request10GiB("second", nil)), m).Device, stale.Device)
	_, err := r.host(m, "").Locate(r.Context(), driver.VolumeRef{ID: first.ID, Device: stale.Device})
	r.expectError(err, driver.ErrBusy, "disks/second at LUN 0")
	_, err = r.host(m, "").Locate(r.Context(), driver.VolumeRef{ID: first.ID})
	r.expectError(err, driver.ErrInvalid, "LUN")
}

func TestBlobDisksAreRefusedInFavourOfManaged(t *testing.T) {
	r := newRig(t)
	for _, kind := range []string{"shared", "Dedicated"} {
		_, err := r.Volumes().Create(r.Context(), request10GiB("data", class{"kind": kind}))
		r.expectError(err, driver.ErrInvalid, "kind", "managed")
	}
}

func TestManagedDisksNeedNoStorageAccount(t *testing.T) {
	r := newRig(t)
	calls := r.Calls(func() { r.CreateVolume(request10GiB("data", class{"kind": "Managed"})) })
	r.Equal("writes", calls.Writes().Operations(), []string{"PUT disks"})
}

func TestAHandleThatCannotBeServedIsNeverCalledDeleted(t *testing.T) {
	r := newRig(t)
	own := r.CreateVolume(request10GiB("data", nil)).ID
	r.Equal("handle", "azure://"+own, computePath+"disks/data")
	for _, handle := range []string{
		"https://account.blob.core.windows.net/vhds/data.vhd", strings.Replace(own, "c10d", "beef", 1), own + "/", "azure://" + own,
	} {
		r.expectError(r.Volumes().Delete(r.Context(), handle), driver.ErrUnmanaged)
	}
	r.Must(r.Volumes().Delete(r.Context(), strings.ToUpper(own)))
	r.Equal("the disk is gone", r.disk(own) == nil, true)
}

func TestABootDiskIsNoVolume(t *testing.T) {
	r := newRig(t)
	var id string
	m := look(r, func(s *azuresim.State) drivertest.Machine {
		m := s.LaunchVM(azuresim.Group)
		id = s.AddDisk("boot", m)
		s.VMs[azuresim.Key(m)].Properties.StorageProfile = &armcompute.StorageProfile{OSDisk: &armcompute.OSDisk{ManagedDisk: &armcompute.ManagedDiskParameters{ID: &id}}}
		return m
	})
	r.expectError(r.tryAttach(volumes.Created{Volume: driver.Volume{ID: id}}, m), driver.ErrUnmanaged, "boot disk")
	listed, err := r.Volumes().List(r.Context())
	r.Must(err)
	r.Equal("volumes", listed, []driver.Volume(nil))
}

func TestAnAttachAddsNoWaitOfItsOwn(t *testing.T) {
	r := newRig(t)
	m, start := r.inSet("pool"), r.Clock.Now()
	volume := r.CreateVolume(request10GiB("data", nil))
	calls := r.Calls(func() { r.Attach(volume, m) })
	r.Equal("time spent waiting, of the 30 s in which a disk must be usable", r.Clock.Since(start), time.Duration(0))
	r.Equal("writes", calls.Writes().Operations(), []string{setVMWrite})
}

func TestADiskMovesBetweenNodesAndItsHolderIsNamed(t *testing.T) {
	r := newCluster(t)
	volume := r.CreateVolume(request10GiB("data", class{"skuName": "Premium_ZRS"}))
	r.Equal("zones", volume.Zones, []string{"eastus-1", "eastus-2", "eastus-3", "eastus-4", ""})
	for i, holder := range r.machines {
		r.Attach(volume, holder)
		calls := r.Calls(func() { r.expectError(r.tryAttach(volume, r.machines[(i+1)%3]), volumes.ErrInUse, holder.NodeName) })
		r.Equal("writes", calls.Writes().Operations(), []string(nil))
		r.Must(r.Volumes().Detach(r.Context(), volume.ID, holder.NodeName))
	}
}

func TestAMachineOfAnotherGroupIsANodeOnlyIfKubernetesSaysSo(t *testing.T) {
	r := newRig(t)
	var remote, namesake drivertest.Machine
	r.server.Do(func(s *azuresim.State) {
		remote, s.Launched = s.LaunchVM(azuresim.OtherGroup), 0
		namesake = s.LaunchVM(azuresim.Group)
	})
	node, volume := r.Join(remote), r.CreateVolume(volumes.Request{Name: "data"})
	r.Attach(volume, remote)
	r.Equal("disks of the Node's machine", len(r.dataDisks(remote)), 1)
	listed, err := r.Volumes().List(r.Context())
	r.Must(err)
	r.Equal("listed holder", listed[0].Attachments[0].NodeID, remote.NodeName)

	r.Cluster.DeleteNode(node)
	r.Join(namesake)
	r.expectError(r.tryAttach(volume, namesake), volumes.ErrInUse, azuresim.Key(remote))
}

func TestAttachesThatWaitGoIntoOneWrite(t *testing.T) {
	r := newRig(t)
	m, d := r.inSet("pool"), r.Volumes().Driver().(disks)
	var created []volumes.Created
	for i := range azuresim.MostDataDisks {
		created = append(created, r.CreateVolume(request10GiB(fmt.Sprint("data-", i), nil)))
	}
	release := make(chan struct{})
	open := sync.OnceFunc(func() { close(release) })
	defer open()
	r.once(setVMWrite, func() { <-release })
	calls := r.Calls(func() {
		var all errgroup.Group
		for _, volume := range created {
			all.Go(func() error { return r.tryAttach(volume, m) })
		}
		fakecluster.Eventually(t, "every attach waits", func() bool {
			d.machines.mu.Lock()
			defer d.machines.mu.Unlock()
			return len(opt.Val(d.machines.queues[resourceID(azuresim.Key(m))]).waiting) == len(created)
		})
		open()
		r.Must(all.Wait())
	})
	r.Equal("at most two writes", len(calls.Writes()) <= 2, true)
	r.Equal("disks", len(r.dataDisks(m)), len(created))
	r.expectError(r.tryAttach(r.CreateVolume(request10GiB("one-more", nil)), m), driver.ErrExhausted, "maximum number of data disks")
}

func TestADiskThatAnotherWriterAttachesMeanwhileKeepsItsLUN(t *testing.T) {
	r := newRig(t)
	m, volume := r.inSet("pool"), r.CreateVolume(request10GiB("data", nil))
	r.once(setVMWrite, func() { r.server.Do(func(s *azuresim.State) { s.AddDisk("theirs", m) }) })
	r.Equal("LUN", r.Attach(volume, m).Device, "1")
	r.Equal("disks", slicesx.Map(r.dataDisks(m), func(d *armcompute.DataDisk) string { return *d.Name }), []string{"theirs", "data"})
}

func TestALostReplyChangesNothingTwice(t *testing.T) {
	r := newRig(t)
	m, lost := r.inSet("pool"), sync.Map{}
	r.Kit.Inject(func(call sim.Call) sim.Fault {
		if _, again := lost.LoadOrStore(call.Operation+call.Header.Get("If-Match"), true); call.Write && !again {
			return sim.LostReply
		}
		return sim.None
	})
	volume := r.CreateVolume(request10GiB("data", nil))
	r.Attach(volume, m)
	r.Equal("disks of the machine", len(r.dataDisks(m)), 1)
	r.Must(r.Volumes().Detach(r.Context(), volume.ID, m.NodeName))
	r.Must(r.Volumes().Delete(r.Context(), volume.ID))
	r.Equal("disks", look(r, func(s *azuresim.State) int { return len(s.Disks) }), 0)
}

func TestADiskThatFailsToAttachIsTakenOutAgain(t *testing.T) {
	r := newRig(t)
	m := r.inSet("pool")
	r.Attach(r.CreateVolume(request10GiB("good", nil)), m)
	simtest.Fails(t, r.tryAttach(r.CreateVolume(request10GiB("bad", class{"tags": azuresim.BrokenTag + "=yes"})), m), "AcquireDiskLeaseFailed")
	r.Equal("disks", slicesx.Map(r.dataDisks(m), func(d *armcompute.DataDisk) string { return *d.Name }), []string{"good"})
}

func TestADiskThatIsStillAttachingGetsNoSecondRequest(t *testing.T) {
	r := newRig(t)
	m, volume := r.inSet("pool"), r.CreateVolume(request10GiB("data", nil))
	r.Attach(volume, m)
	r.server.Do(func(s *azuresim.State) {
		s.SetStatus(m, "Updating", "running")
		s.SetVMs[azuresim.Key(m)].Properties.InstanceView.Disks[0].Statuses[0].Code = new("ProvisioningState/updating")
	})
	r.Restart()
	calls := r.Calls(func() { r.expectError(r.tryAttach(volume, m), driver.ErrBusy, "still attaching") })
	r.Equal("writes", calls.Writes().Operations(), []string(nil))
}

func TestASharedDiskGoesToAsManyNodesAsItAllows(t *testing.T) {
	r := newRig(t)
	req := request10GiB("data", class{"skuName": "Premium_LRS"})
	req.Shareable = true
	_, err := r.Volumes().Create(r.Context(), req)
	r.expectError(err, driver.ErrInvalid, "maxShares")
	req.Parameters["maxShares"] = "2"
	volume := r.CreateVolume(req)
	for i := range 3 {
		_, err := r.Volumes().Attach(r.Context(), volume.ID, r.inSet("pool").NodeName, volumes.Use{Shared: true})
		r.Equal(fmt.Sprint("attach ", i, " fails: ", err), err != nil, i == 2)
	}
	read, err := r.Volumes().Get(r.Context(), volume.ID)
	r.Must(err)
	r.Equal("holders", len(read.Attachments), 2)
}

func TestParametersShapeTheDisk(t *testing.T) {
	r := newRig(t)
	m := r.inSet("pool")
	for i, c := range []struct {
		parameters class
		want       string
	}{
		{nil, "StandardSSD_LRS 10 GiB, 0 IOPS, 0 MB/s, ReadOnly DenyAll"},
		{class{"storageaccounttype": "premium_lrs", "CachingMode": "ReadWrite", "networkAccessPolicy": "AllowAll"}, "Premium_LRS 10 GiB, 0 IOPS, 0 MB/s, ReadWrite AllowAll"},
		{class{"skuName": "UltraSSD_LRS"}, "UltraSSD_LRS 10 GiB, 500 IOPS, 100 MB/s, None DenyAll"},
		{class{"skuName": "PremiumV2_LRS", "DiskIOPSReadWrite": "4000", "DiskMBpsReadWrite": "200"}, "PremiumV2_LRS 10 GiB, 4000 IOPS, 200 MB/s, None DenyAll"},
		{class{"enablePerformancePlus": "true", "perfProfile": "None"}, "StandardSSD_LRS 513 GiB, 0 IOPS, 0 MB/s, ReadOnly DenyAll"},
	} {
		volume := r.CreateVolume(request10GiB(fmt.Sprint("data", i), c.parameters))
		r.Attach(volume, m)
		disk := r.disk(volume.ID)
		p := disk.Properties
		r.Equal(fmt.Sprint(c.parameters), fmt.Sprintf("%s %d GiB, %d IOPS, %d MB/s, %s %s",
			skuOf(disk), *p.DiskSizeGB, opt.Val(p.DiskIOPSReadWrite), opt.Val(p.DiskMBpsReadWrite), *r.dataDisks(m)[i].Caching, *p.NetworkAccessPolicy), c.want)
	}
	req := request10GiB("large", class{
		"tags": "owner=${pvc.metadata.namespace}", "csi.storage.k8s.io/pvc/namespace": "shop", "writeAcceleratorEnabled": "true", "diskEncryptionSetID": azuresim.KeySet,
	})
	req.Size.Least = 4096 * driver.GiB
	large := r.CreateVolume(req)
	r.Attach(large, m)
	entry := r.dataDisks(m)[5]
	r.Equal("entry", fmt.Sprintln(*entry.Caching, *entry.WriteAcceleratorEnabled, *entry.ManagedDisk.DiskEncryptionSet.ID), "None true "+azuresim.KeySet+"\n")
	r.Equal("tags", plainTags(r.disk(large.ID).Tags), class{
		"owner": "shop", "k8s-azure-created-by": "kubernetes-azure-dd", "kubernetes.io-created-for-pvc-namespace": "shop", "writeacceleratorenabled": "true",
	})
	_, err := r.Volumes().Create(r.Context(), request10GiB("data0", class{"skuName": "Premium_LRS"}))
	r.expectError(err, volumes.ErrConflict, "StandardSSD_LRS")
}

func TestBadDiskParametersAreRefusedByName(t *testing.T) {
	r := newRig(t)
	for want, parameters := range map[string]class{
		"diskName": {"diskName": "data"}, "perfProfile": {"perfProfile": "basic"}, "subscriptionID": {"subscriptionID": "other"},
		"DiskIOPSReadWrite": {"DiskIOPSReadWrite": "500"}, "diskEncryptionType": {"diskEncryptionType": "EncryptionAtRestWithCustomerKey"},
		"cachingMode": {"skuName": "PremiumV2_LRS", "cachingMode": "ReadOnly"}, "diskAccessID": {"networkAccessPolicy": "AllowPrivate"},
		"storageAccountType": {"skuName": "Premium_LRS", "storageAccountType": "Standard_LRS"}, "resourceGroup": {"resourceGroup": "../other"},
		"westus": {"location": "West US"}, "ResourceGroupNotFound": {"resourceGroup": "missing"}, "encryption set": {"diskEncryptionSetID": azuresim.KeySet + "2"},
	} {
		_, err := r.Volumes().Create(r.Context(), request10GiB("data", parameters))
		r.expectError(err, driver.ErrInvalid, want)
	}
	r.Equal("disks", look(r, func(s *azuresim.State) int { return len(s.Disks) }), 0)
}

func TestVerifying1000AttachmentsCostsPages(t *testing.T) {
	r := newRig(t)
	want := map[string]string{}
	for range 1000 / azuresim.MostDataDisks {
		m := r.server.Launch()
		r.server.Do(func(s *azuresim.State) {
			for lun := range azuresim.MostDataDisks {
				want[strings.Replace(s.AddDisk(fmt.Sprint(m.NodeName, "-", lun), m), azuresim.Group, "cluster-rg", 1)] = m.NodeName + " attached"
			}
		})
		if len(want)%3 == 0 {
			r.server.Stop(m)
		}
	}
	got := map[string]string{}
	calls := r.Calls(func() {
		listed, err := r.Volumes().List(r.Context())
		r.Must(err)
		for _, volume := range listed {
			got[volume.ID] = fmt.Sprint(volume.Attachments[0].NodeID, " ", volume.Attachments[0].State)
		}
	})
	r.Equal("holders", got, want)
	r.Equal("calls", slices.Sorted(slices.Values(calls.Operations())), slices.Concat(
		slices.Repeat([]string{"LIST disks"}, 20), slices.Repeat([]string{"LIST virtualmachines"}, 2), []string{"LIST virtualmachinescalesets/virtualmachines"}))
}

func TestTheSizeOfAMachineSaysHowManyDisksItTakes(t *testing.T) {
	for size, want := range map[string]int{
		"Standard_DS2_v2": 8, "Standard_DS11_v2": 8, "Standard_D15_v2": 64, "Standard_B2ms": 4, "Standard_B12ms": 16, "Standard_D4s_v3": 8, "Standard_E8-4ads_v5": 16,
		"Standard_D96as_v5": 32, "Standard_D2ds_v6": 8, "Standard_E20s_v6": 48, "Standard_D4as_v6": 8, "Standard_D10_v2": 4, "": 16,
	} {
		if got := mostDisks(size); got != want {
			t.Errorf("%s takes %d disks, want %d", size, got, want)
		}
	}
}
