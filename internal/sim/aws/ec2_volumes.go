package aws

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Volume is an EBS volume. Each read of it takes what is under way one step on.
type Volume struct {
	ID, Zone, Type, State  string
	Size, IOPS, Throughput int
	Encrypted, MultiAttach bool
	Key                    string
	Tags                   Tags
	Attachments            []*Attachment
	// Change is the state of the last modification, and TargetSize its aim.
	Change     string
	TargetSize int
	// Lag is how many reads will not see the volume.
	Lag int
}

// Attachment joins a volume to an instance.
type Attachment struct {
	Instance, Device, State string
	// Order counts all attachments, and numbers the NVMe device.
	Order int
	// Stuck attachments stay attaching.
	Stuck bool
}

// Token is what a CreateVolume with a client token asked for and got.
type Token struct{ Request, Volume string }

// UsableKey is the only KMS key. A volume with another is accepted and dropped.
const UsableKey = "alias/volumes"

const mostAttachments = 27

var (
	wellFormedVolumeID = regexp.MustCompile(`^vol-([0-9a-f]{8}|[0-9a-f]{17})$`)
	wellFormedDevice   = regexp.MustCompile(`^/dev/(sd[b-z]|xvd[b-z]|xvd[a-c][a-z]|xvdd[a-x])$`)

	volumeTypes = map[string]struct{ leastSize, mostSize, leastIOPS, mostIOPS int }{
		"gp2": {1, 16384, 0, 0}, "gp3": {1, 65536, 3000, 80000}, "io1": {4, 16384, 100, 64000}, "io2": {4, 65536, 100, 256000},
		"st1": {125, 16384, 0, 0}, "sc1": {125, 16384, 0, 0}, "standard": {1, 1024, 0, 0},
	}
)

// Volume returns the volume with the given ID, or nil.
func (s *State) Volume(id string) *Volume {
	return find(s.Volumes, func(v *Volume) bool { return v.ID == id })
}

func (s *State) visibleVolume(id string) *Volume {
	require(wellFormedVolumeID.MatchString(id), "InvalidVolumeID.Malformed", "Invalid id: %q", id)
	volume := s.Volume(id)
	require(volume != nil && volume.Lag == 0, "InvalidVolume.NotFound", "The volume '%s' does not exist.", id)
	return volume
}

func createVolume(s *State, p params) element {
	volume := parseVolume(s, p)
	token, arguments := p.text("ClientToken"), maps.Clone(p.values)
	require(len(token) <= 64, "InvalidParameterValue", "a client token has at most 64 characters")
	arguments.Del("ClientToken")
	if earlier, used := s.Tokens[token]; used && token != "" {
		volume = s.Volume(earlier.Volume)
		require(volume != nil && earlier.Request == arguments.Encode(), "IdempotentParameterMismatch", "The client token is tied to another request.")
		return renderVolume(volume)
	}
	volume.ID = s.newID("vol-")
	s.Volumes = append(s.Volumes, volume)
	if s.Tokens == nil {
		s.Tokens = map[string]Token{}
	}
	s.Tokens[token] = Token{arguments.Encode(), volume.ID}
	return renderVolume(volume)
}

func parseVolume(s *State, p params) *Volume {
	v := &Volume{
		Zone: p.required("AvailabilityZone"), Type: p.textOr("VolumeType", "gp2"), State: "creating", Lag: s.VolumeLag,
		Size: p.number("Size", 0), IOPS: p.number("Iops", 0), Throughput: p.number("Throughput", 0),
		Encrypted: p.text("Encrypted") == "true", Key: p.text("KmsKeyId"), MultiAttach: p.text("MultiAttachEnabled") == "true",
	}
	for _, specification := range p.items("TagSpecification") {
		require(specification.text("ResourceType") == "volume", "InvalidParameterValue", "only the volume can be tagged")
		v.Tags = merged(v.Tags, specification.pairs("Tag"))
	}
	limits, known := volumeTypes[v.Type]
	provisioned := strings.HasPrefix(v.Type, "io")
	require(known, "UnknownVolumeType", "%s is not a volume type", v.Type)
	require(slices.ContainsFunc(s.Zones, func(z Zone) bool { return z.Name == v.Zone }), "InvalidZone.NotFound", "The zone '%s' does not exist.", v.Zone)
	require(limits.leastSize <= v.Size && v.Size <= limits.mostSize, "InvalidParameterValue", "%s cannot have %d GiB", v.Type, v.Size)
	require(v.IOPS > 0 || !provisioned, "InvalidParameterCombination", "The parameter iops must be specified for %s volumes.", v.Type)
	require(v.IOPS == 0 || limits.leastIOPS <= v.IOPS && v.IOPS <= limits.mostIOPS, "InvalidParameterValue", "%s cannot have %d IOPS", v.Type, v.IOPS)
	require(v.Throughput == 0 || v.Type == "gp3", "InvalidParameterCombination", "only gp3 takes a throughput")
	require(v.Key == "" || v.Encrypted, "InvalidParameterDependency", "KmsKeyId needs Encrypted")
	require(!v.MultiAttach || provisioned, "InvalidParameterCombination", "%s has no Multi-Attach", v.Type)
	return v
}

func describeVolumes(s *State, p params) element {
	ids := p.texts("VolumeId")
	defer func() { // also when the volume was not found
		for _, v := range slices.Clone(s.Volumes) {
			if len(ids) == 0 || slices.Contains(ids, v.ID) {
				s.advance(v)
			}
		}
	}()
	volumes := slices.DeleteFunc(slices.Clone(named(ids, s.Volumes, s.visibleVolume)), func(v *Volume) bool { return v.Lag > 0 })
	volumes = filtered(p, volumes, func(v *Volume) (fields, Tags) { return fields{"volume-id": {v.ID}}, v.Tags })
	volumes, next := ec2Page(p, "VolumeId", volumes, 500)
	return all(next, set("volumeSet", volumes, renderVolume))
}

func (s *State) advance(v *Volume) {
	switch {
	case v.Lag > 0:
		v.Lag--
	case v.State == "deleting" || v.State == "creating" && v.Key != "" && v.Key != UsableKey:
		s.Volumes = remove(s.Volumes, v)
	case v.State == "creating":
		v.State = "available"
	case v.Change == "modifying":
		v.Change, v.Size = "optimizing", v.TargetSize
	case v.Change == "optimizing":
		v.Change = "completed"
	}
	v.Attachments = slices.DeleteFunc(v.Attachments, func(a *Attachment) bool { return a.State == "detaching" })
	for _, a := range v.Attachments {
		if !a.Stuck {
			a.State = "attached"
		}
	}
}

func (v *Volume) status() string {
	if len(v.Attachments) > 0 {
		return "in-use"
	}
	return v.State
}

func (v *Volume) attachmentTo(instanceID string) *Attachment {
	return find(v.Attachments, func(a *Attachment) bool { return a.Instance == instanceID })
}

func renderVolume(v *Volume) element {
	return all(val("volumeId", v.ID), val("availabilityZone", v.Zone), val("volumeType", v.Type), val("status", v.status()),
		val("size", v.Size), val("iops", v.IOPS), val("throughput", v.Throughput), val("encrypted", v.Encrypted),
		val("multiAttachEnabled", v.MultiAttach), tagSet(v.Tags), set("attachmentSet", v.Attachments, renderAttachment))
}

func renderAttachment(a *Attachment) element {
	return all(val("instanceId", a.Instance), val("device", a.Device), val("status", a.State))
}

func deleteVolume(s *State, p params) element {
	v := s.visibleVolume(p.required("VolumeId"))
	require(len(v.Attachments) == 0, "VolumeInUse", "Volume %s is currently attached", v.ID)
	require(v.State == "available" || v.State == "error", "IncorrectState", "The volume '%s' is '%s'", v.ID, v.State)
	v.State = "deleting"
	return val("return", true)
}

// mappedDevices returns the device names that EC2 lists for an instance.
func (s *State) mappedDevices(i *Instance) []string {
	devices := []string{"/dev/xvda"}
	for _, v := range s.Volumes {
		if a := v.attachmentTo(i.ID); a != nil {
			devices = append(devices, a.Device)
		}
	}
	return devices
}

func attachVolume(s *State, p params) element {
	v, i, device := s.visibleVolume(p.required("VolumeId")), s.visibleInstance(p.required("InstanceId")), p.required("Device")
	mapped := s.mappedDevices(i)
	require(i.State == "running" || i.State == "stopped", "IncorrectState", "Instance '%s' is not 'running'.", i.ID)
	require(v.State == "available", "IncorrectState", "%s is not 'available'.", v.ID)
	require(len(v.Attachments) == 0 || v.MultiAttach && v.attachmentTo(i.ID) == nil, "VolumeInUse", "%s is already attached to an instance", v.ID)
	require(v.Zone == i.Zone, "InvalidVolume.ZoneMismatch", "The volume '%s' is not in the same availability zone as instance '%s'", v.ID, i.ID)
	require(wellFormedDevice.MatchString(device), "InvalidParameterValue", "%s is not a valid EBS device name.", device)
	require(!slices.Contains(mapped, device) && !slices.Contains(i.UnlistedDevices, device), "InvalidParameterValue", "Attachment point %s is already in use", device)
	require(len(mapped) < mostAttachments, "AttachmentLimitExceeded", "Instance '%s' has no room", i.ID)
	s.Serial++
	a := &Attachment{Instance: i.ID, Device: device, State: "attaching", Order: s.Serial, Stuck: s.StuckAttaches > 0}
	s.StuckAttaches = max(s.StuckAttaches-1, 0)
	v.Attachments = append(v.Attachments, a)
	return renderAttachment(a)
}

func detachVolume(s *State, p params) element {
	v := s.visibleVolume(p.required("VolumeId"))
	require(len(v.Attachments) > 0, "IncorrectState", "Volume '%s' is in the '%s' state.", v.ID, v.State)
	a := must(v.attachmentTo(p.required("InstanceId")), "InvalidAttachment.NotFound", "the attachment")
	a.State = "detaching"
	return renderAttachment(a)
}

func modifyVolume(s *State, p params) element {
	v, size := s.visibleVolume(p.required("VolumeId")), p.number("Size", 0)
	require(v.Change == "" || v.Change == "completed", "IncorrectModificationState", "Volume %s cannot be modified in state %s", v.ID, v.Change)
	require(v.Size <= size && size <= volumeTypes[v.Type].mostSize, "InvalidParameterValue", "%s cannot change to %d GiB", v.ID, size)
	v.Change, v.TargetSize = "modifying", size
	return el("volumeModification", renderChange(v))
}

func describeVolumeChanges(s *State, p params) element {
	return set("volumeModificationSet", named(p.texts("VolumeId"), nil, s.visibleVolume), renderChange)
}

func renderChange(v *Volume) element {
	require(v.Change != "", "InvalidVolumeModification.NotFound", "Modification for volume '%s' does not exist.", v.ID)
	return all(val("volumeId", v.ID), val("modificationState", v.Change), val("targetSize", v.TargetSize))
}
