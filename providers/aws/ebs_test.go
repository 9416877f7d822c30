package aws

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/csi/csitest"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

type class = map[string]string

// claim asks for 10 GiB in the zone of the first instance.
func claim(name string, parameters class) volumes.Request {
	return volumes.Request{Name: name, Size: volumes.Range{Least: 10 * driver.GiB}, Zones: []string{"us-east-1a"}, Parameters: parameters}
}

func TestCSISanity(t *testing.T) {
	csitest.Sanity(t, func(t *testing.T) csitest.Harness {
		_, harness := startSimulator(t)
		return harness
	}, drivertest.VolumeVariant{Name: "EBS"})
}

func TestParameterAnnotationReference(t *testing.T) {
	simtest.Reference(t, "../../docs/providers/aws.md", "parameters", parameters)
}

func TestEverySpellingOfAHandleIsOneVolume(t *testing.T) {
	r := newRig(t, 0)
	m := r.aws.Launch()
	for i, prefix := range []string{"", "aws:///", "aws://us-east-1a/"} {
		volume := r.CreateVolume(claim(fmt.Sprint("data", i), nil))
		id := volume.ID
		volume.ID = prefix + id
		attachment := r.Attach(volume, m)
		source, err := ebsHost{}.Locate(r.Context(), driver.VolumeRef{ID: volume.ID, Device: attachment.Device})
		r.Must(err)
		r.Equal("matching devices", len(slicesx.Where(r.aws.Devices(m), source.Disk.Matches)), 1)
		_, err = r.Volumes().Expand(r.Context(), volume.ID, volumes.Range{Least: 11 * driver.GiB})
		r.Must(err)
		r.Equal("size", r.state().Volume(id).Size, 11)
		r.Must(r.Volumes().Detach(r.Context(), volume.ID, m.VolumeNodeID))
		r.Must(r.Volumes().Delete(r.Context(), volume.ID))
		r.Equal("volumes", len(r.state().Volumes), 0)
	}
}

func TestVolumeOfAnotherRegionIsNeverCalledDeleted(t *testing.T) {
	r := newRig(t, 0)
	err := r.Volumes().Delete(r.Context(), "aws://eu-west-1a/vol-0123456789abcdef0")
	r.Equal("unmanaged", errors.Is(err, driver.ErrUnmanaged) && !errors.Is(err, volumes.ErrMalformedID), true)
}

func TestVolumesGoOnlyToTheListedZonesOrWhereInstancesRun(t *testing.T) {
	r := newRig(t, 2)
	for _, c := range []struct {
		parameters class
		want       []string
	}{{class{"zones": "us-east-1c, us-east-1b"}, []string{"us-east-1b", "us-east-1c"}}, {nil, []string{"us-east-1a", "us-east-1b"}}} {
		var zones []string
		for i := range 6 {
			zones = append(zones, r.CreateVolume(volumes.Request{Name: fmt.Sprint(c.parameters, i), Parameters: c.parameters}).Zones...)
		}
		r.Equal("zones", slicesx.SortedSet(zones), c.want)
	}
}

func TestParametersShapeTheVolume(t *testing.T) {
	r := newRig(t, 0)
	for i, c := range []struct {
		parameters class
		want       string
	}{
		{nil, "gp3 10 GiB, 0 IOPS, 0 MiB/s, false"},
		{class{"IOPS": "4000", "throughput": "250"}, "gp3 10 GiB, 4000 IOPS, 250 MiB/s, false"},
		{class{"iopsPerGB": "3"}, "gp3 10 GiB, 3000 IOPS, 0 MiB/s, false"},
		{class{"type": "io1", "iopsPerGB": "2000"}, "io1 10 GiB, 500 IOPS, 0 MiB/s, false"},
		{class{"type": "io2", "iopsPerGB": "2", "allowAutoIOPSPerGBIncrease": "true"}, "io2 10 GiB, 100 IOPS, 0 MiB/s, false"},
		{class{"type": "gp2", "iopsPerGB": "10", "fsType": "xfs"}, "gp2 10 GiB, 0 IOPS, 0 MiB/s, false"},
		{class{"type": "st1", "encrypted": "true", "kmsKeyId": awssim.UsableKey}, "st1 125 GiB, 0 IOPS, 0 MiB/s, true"},
	} {
		id := r.CreateVolume(claim(fmt.Sprint("data", i), c.parameters)).ID
		v := r.state().Volume(id)
		r.Equal(fmt.Sprint(c.parameters), fmt.Sprintf("%s %d GiB, %d IOPS, %d MiB/s, %t", v.Type, v.Size, v.IOPS, v.Throughput, v.Encrypted), c.want)
	}
}

func TestBadParametersAreRefusedByName(t *testing.T) {
	r := newRig(t, 0)
	for want, parameters := range map[string]class{
		"outpostArn":       {"outpostArn": "arn:aws:outposts:x"},
		"encrypted=true":   {"kmsKeyId": "alias/x"},
		"iopsPerGB is set": {"iops": "3000", "iopsPerGB": "3"},
		"throughput":       {"type": "gp2", "throughput": "125"},
		"reserved":         {"tagSpecification_1": "CSIVolumeName=other"},
		"Missing":          {"tagSpecification_1": "a={{ .Missing }}"},
		"ext4BigAlloc":     {"ext4ClusterSize": "16384"},
		"blockSize":        {"blockSize": "4096 /dev/xvda"},
	} {
		_, err := r.Volumes().Create(r.Context(), claim("data", parameters))
		simtest.Fails(t, err, want, driver.ErrInvalid.Error())
	}
	r.Equal("writes", len(r.Kit.Calls().Writes()), 0)
}

func TestVolumeHasUpstreamsTagsAndToken(t *testing.T) {
	r := newRig(t, 0)
	id := r.CreateVolume(claim("pvc-1", class{
		"tagSpecification_1": "owner={{ .PVCNamespace }}=x", "csi.storage.k8s.io/pvc/name": "db", "csi.storage.k8s.io/pvc/namespace": "shop",
	})).ID
	r.Equal("tags", r.state().Volume(id).Tags, awssim.Tags{
		"CSIVolumeName": "pvc-1", "Name": "demo-dynamic-pvc-1", "owner": "shop=x", awssim.ClusterTag: "owned", "KubernetesCluster": "demo",
		"ebs.csi.aws.com/cluster": "true", "ebs.csi.aws.com/cluster-name": "demo",
		"kubernetes.io/created-for/pvc/name": "db", "kubernetes.io/created-for/pvc/namespace": "shop",
	})
	r.Equal("token", r.Kit.Calls().Of("ec2:CreateVolume")[0].Params.Get("ClientToken"), "f2868e1aa7cab669517cd9f5ab1b7957c0b92df38fef583267e34e1acc8253fe")
}

func TestLostReplyAndLaggingReadsMakeOneVolume(t *testing.T) {
	r := newRig(t, 0)
	r.aws.With(func(s *awssim.State) { s.VolumeLag = 3 })
	restore := r.Kit.Inject(sim.Always(sim.LostReply, "ec2:CreateVolume"))
	_, err := r.Volumes().Create(r.Context(), claim("data", nil))
	simtest.Fails(t, err, "CreateVolume")
	restore()
	r.Restart()
	r.CreateVolume(claim("data", nil))
	r.Equal("volumes", len(r.state().Volumes), 1)
}

func TestUnusableKeyIsReportedAndSpoilsOnlyOneToken(t *testing.T) {
	r := newRig(t, 0)
	_, err := r.Volumes().Create(r.Context(), claim("data", class{"encrypted": "true", "kmsKeyId": "alias/disabled"}))
	simtest.Fails(t, err, "encryption key")
	r.CreateVolume(claim("data", class{"encrypted": "true", "kmsKeyId": awssim.UsableKey}))
	r.Equal("volumes", len(r.state().Volumes), 1)
}

func TestDeviceNameThatEC2RefusesIsAvoided(t *testing.T) {
	r := newRig(t, 0)
	m := r.aws.LaunchWith(func(i *awssim.Instance) { i.UnlistedDevices = []string{"/dev/xvdaa"} })
	r.Equal("first device", r.Attach(r.CreateVolume(claim("one", nil)), m).Device, "/dev/xvdab")
	r.Equal("second device", r.Attach(r.CreateVolume(claim("two", nil)), m).Device, "/dev/xvdac")
	r.Equal("attach calls", len(r.Kit.Calls().Of("ec2:AttachVolume")), 3)
}

func TestStuckAttachIsUndoneAndMadeAgain(t *testing.T) {
	r := newRig(t, 0)
	m, volume := r.aws.Launch(), r.CreateVolume(claim("data", nil))
	r.aws.With(func(s *awssim.State) { s.StuckAttaches = 1 })
	start := r.Clock.Now()
	r.Equal("writes", r.Calls(func() { r.Attach(volume, m) }).Writes().Operations(), []string{"ec2:AttachVolume", "ec2:DetachVolume", "ec2:AttachVolume"})
	r.Equal("it waited", r.Clock.Since(start) > ebsKind.StuckAfter, true)
}

func TestAttachWithALostReplyIsNotSentAgain(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "3")
	server, harness := startSimulator(t)
	r := simtest.NewRig(t, harness)
	m, volume := server.Launch(), r.CreateVolume(claim("data", nil))
	r.Kit.Inject(sim.Always(sim.LostReply, "ec2:AttachVolume"))
	_, err := r.Volumes().Attach(r.Context(), volume.ID, m.VolumeNodeID, volumes.Use{})
	simtest.Fails(t, err, "AttachVolume")
	r.Attach(volume, m)
	r.Equal("attach calls", len(r.Kit.Calls().Of("ec2:AttachVolume")), 1)
}

func TestVolumeMovesToALiveInstanceWithATerminatedOnesName(t *testing.T) {
	r := newRig(t, 0)
	old, volume := r.aws.Launch(), r.CreateVolume(claim("data", nil))
	r.Attach(volume, old)
	r.aws.Terminate(old)
	heir := r.aws.LaunchWith(func(i *awssim.Instance) { i.Zone, i.PrivateDNS = "us-east-1a", old.NodeName })
	r.Attach(volume, heir)
	r.Must(r.Volumes().Detach(r.Context(), volume.ID, old.VolumeNodeID))
	listed, err := r.Volumes().List(r.Context())
	r.Must(err)
	r.Equal("attachments", listed[0].Attachments, []driver.Attachment{{NodeID: heir.VolumeNodeID, State: driver.Attached, Device: "/dev/xvdaa"}})
}

func TestXenDiskIsFoundByItsLatestName(t *testing.T) {
	r := newRig(t, 0)
	m := r.aws.LaunchWith(func(i *awssim.Instance) { i.Type = awssim.XenType })
	volume := r.CreateVolume(claim("data", nil))
	r.Attach(volume, m)
	r.Must(r.Volumes().Detach(r.Context(), volume.ID, m.VolumeNodeID))
	r.Attach(r.CreateVolume(claim("other", nil)), m)
	source, err := ebsHost{}.Locate(r.Context(), driver.VolumeRef{ID: volume.ID, Device: r.Attach(volume, m).Device})
	r.Must(err)
	r.Equal("devices", slicesx.Where(r.aws.Devices(m), source.Disk.Matches), []driver.BlockDevice{{Name: "xvdab"}})
}

func TestOnlyIo2IsSharedBetweenNodes(t *testing.T) {
	r := newRig(t, 0)
	req := claim("data", nil)
	req.Shareable = true
	_, err := r.Volumes().Create(r.Context(), req)
	simtest.Fails(t, err, "io2")
	req.Parameters = class{"type": "io2", "iops": "100"}
	id := r.CreateVolume(req).ID
	for range 2 {
		m := r.aws.LaunchWith(func(i *awssim.Instance) { i.Zone = "us-east-1a" })
		_, err := r.Volumes().Attach(r.Context(), id, m.VolumeNodeID, volumes.Use{Shared: true})
		r.Must(err)
	}
	r.Equal("attachments", len(r.state().Volume(id).Attachments), 2)
}

func TestFormatSettingsReachMkfs(t *testing.T) {
	r := newRig(t, 0)
	volume := r.CreateVolume(claim("data", class{"blockSize": "4096", "ext4BigAlloc": "true", "ext4ClusterSize": "16384"}))
	ref := driver.VolumeRef{ID: volume.ID, Attributes: volume.Attributes, FSType: "ext4"}
	source, err := ebsHost{}.Locate(r.Context(), ref)
	r.Must(err)
	r.Equal("options", source.Disk.FormatOptions, []string{"-b", "4096", "-C", "16384", "-O", "bigalloc"})
	ref.Attributes["blocksize"] = "4096 /dev/xvda"
	_, err = ebsHost{}.Locate(r.Context(), ref)
	simtest.Fails(t, err, "blockSize")
}

func TestNodeNeedsOnlyMetadata(t *testing.T) {
	r := newRig(t, 1)
	m := r.aws.Launch()
	calls := r.Calls(func() {
		host, err := r.Harness.OpenHost(r.Context(), m, "")
		r.Must(err)
		local, err := host.LocalNode(r.Context(), m.NodeName)
		r.Must(err)
		r.Equal("older zone key", local.Topology["topology.ebs.csi.aws.com/zone"], "us-east-1b")
		r.Equal("most volumes", local.MostVolumes, 26)
	})
	r.Equal("calls", slices.Sorted(slices.Values(calls.Operations())),
		[]string{"imds:api/token", "imds:instance-id", "imds:network/interfaces/macs", "imds:placement/availability-zone"})
}

func TestVerifyingAThousandAttachmentsCostsTwoPages(t *testing.T) {
	server, harness := startSimulator(t)
	d, r := csitest.Start(t, harness, ""), simtest.NewRig(t, harness)
	server.With(func(s *awssim.State) {
		for i := range 1000 {
			s.Volumes = append(s.Volumes, &awssim.Volume{
				ID: fmt.Sprintf("vol-%017x", i), State: "available", Attachments: []*awssim.Attachment{{Instance: fmt.Sprintf("i-%017x", i/20), State: "attached"}},
			})
		}
	})
	calls := r.Calls(func() { r.Equal("published nodes", d.CountPublished(t), 1000) })
	r.Equal("calls", len(calls), 2)
}
