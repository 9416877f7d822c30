package aws

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/template"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const volumeNameTag = "CSIVolumeName"

var (
	parameters = annotation.NewParameters()

	ebsType       = parameters.Enum("type", "The volume type.", "gp3", "gp2", "io1", "io2", "st1", "sc1", "standard").Default("gp3")
	ebsIOPS       = parameters.Int("iops", "I/O operations a second, for gp3, io1 and io2.", 1, math.MaxInt32)
	ebsIOPSPerGiB = parameters.Int("iopsPerGB", "The same for each GiB, cut to the type's most.", 1, math.MaxInt32)
	ebsRaiseIOPS  = parameters.Bool("allowAutoIOPSPerGBIncrease", "Raises too few IOPS to the type's least, which costs more. gp3 is always raised, for free.")
	ebsThroughput = parameters.Int("throughput", "MiB a second, for gp3.", 125, 2000)
	ebsEncrypted  = parameters.Bool("encrypted", "Encrypts the volume.")
	ebsKey        = parameters.String("kmsKeyId", "The key to encrypt with. It needs `encrypted`.")
	ebsTag        = annotation.Declare(parameters, "tagSpecification_<n>", "key=value",
		"A tag. The value may hold `{{ .PVCName }}`, `{{ .PVCNamespace }}` and `{{ .PVName }}`.", parseTagTemplate)

	blockSize     = parameters.Int("blockSize", "For mkfs: the block size in bytes.", 512, 65536)
	inodeSize     = parameters.Int("inodeSize", "For mkfs: the inode size in bytes.", 128, 65536)
	bytesPerInode = parameters.Int("bytesPerInode", "For mkfs, on ext file systems.", 1024, math.MaxInt32)
	inodeCount    = parameters.Int("numberOfInodes", "For mkfs, on ext file systems.", 1, math.MaxInt32)
	bigAlloc      = parameters.Bool("ext4BigAlloc", "For mkfs: ext4's `bigalloc`.")
	clusterSize   = parameters.Int("ext4ClusterSize", "For mkfs: the cluster size in bytes. It needs `ext4BigAlloc`.", 2048, math.MaxInt32)
)

func init() {
	parameters.Refuse("outpostArn", "Nodes do not report their Outpost, so a pod could be placed out of the volume's reach.")
	parameters.Refuse("volumeInitializationRate", "It applies to volumes made from snapshots.")
}

// ebsLimits are in GiB and operations a second.
var ebsLimits = map[string]struct{ leastSize, leastIOPS, mostIOPS, mostIOPSPerGiB int64 }{
	"gp3": {1, 3000, 80000, 500}, "io1": {4, 100, 64000, 50}, "io2": {4, 100, 256000, 1000},
	"gp2": {leastSize: 1}, "standard": {leastSize: 1}, "st1": {leastSize: 125}, "sc1": {leastSize: 125},
}

// volumeSpec is the volume that a request asks for.
type volumeSpec struct {
	kind             ec2types.VolumeType
	size             int64
	iops, throughput int32
	encrypted        bool
	key              string
	shareable        bool
	tags             tags
	// attributes carry the options of mkfs to the node.
	attributes map[string]string
}

func parseVolume(req driver.VolumeRequest, cluster clusterID) (volumeSpec, error) {
	r := parameters.Read(req.Parameters)
	kind := ebsType.Get(r)
	spec := volumeSpec{
		kind: ec2types.VolumeType(kind), size: max(req.Size, ebsLimits[kind].leastSize*driver.GiB),
		encrypted: ebsEncrypted.Get(r), key: ebsKey.Get(r), shareable: req.Shareable, attributes: formatAttributes(r),
	}
	spec.iops = parseIOPS(r, kind, spec.size/driver.GiB)
	if spec.kind == ec2types.VolumeTypeGp3 {
		spec.throughput = ebsThroughput.Get(r)
	}
	if spec.key != "" && !spec.encrypted {
		ebsKey.Reject(r, "it needs encrypted=true")
	}
	var errs []error
	if spec.shareable && spec.kind != ec2types.VolumeTypeIo2 {
		errs = append(errs, fmt.Errorf("%w: only a volume of type io2 can be written by several nodes", driver.ErrInvalid))
	}
	own := tags{"Name": cluster.id + "-dynamic-" + req.Name}
	for _, tag := range ebsTag.Each(r, "<n>") {
		value, err := tag.valueFor(req.Claim)
		own[tag.key], errs = value, append(errs, err)
	}
	spec.tags = own.with(volumeTags(req, cluster))
	return spec, errors.Join(append(errs, r.Err())...)
}

// parseIOPS ignores the settings for types that have none, as upstream does:
// old gp2 classes carry them.
func parseIOPS(r *annotation.Reader, kind string, gibibytes int64) int32 {
	total, perGiB, raise := int64(ebsIOPS.Get(r)), int64(ebsIOPSPerGiB.Get(r)), ebsRaiseIOPS.Get(r)
	limits := ebsLimits[kind]
	switch {
	case total > 0 && perGiB > 0:
		ebsIOPS.Reject(r, "iopsPerGB is set too")
	case limits.mostIOPS == 0 || total == 0 && perGiB == 0:
		return 0
	case perGiB > 0:
		total = min(perGiB, limits.mostIOPSPerGiB) * min(gibibytes, limits.mostIOPS)
	}
	total = min(total, limits.mostIOPS, gibibytes*limits.mostIOPSPerGiB)
	if raise || kind == string(ec2types.VolumeTypeGp3) {
		total = max(total, limits.leastIOPS)
	}
	return int32(total)
}

func volumeTags(req driver.VolumeRequest, cluster clusterID) tags {
	all := cluster.ownership().with(tags{
		volumeNameTag: req.Name, legacyClusterTag: cluster.id,
		"ebs.csi.aws.com/cluster": "true", "ebs.csi.aws.com/cluster-name": cluster.id,
	})
	for what, value := range map[string]string{"pvc/name": req.Claim.Name, "pvc/namespace": req.Claim.Namespace, "pv/name": req.Claim.PersistentVolume} {
		if value != "" {
			all["kubernetes.io/created-for/"+what] = value
		}
	}
	return all
}

// tagTemplate is a tag whose value may depend on the claim.
type tagTemplate struct {
	key   string
	value *template.Template
}

func parseTagTemplate(text string) (tagTemplate, error) {
	key, value, found := strings.Cut(text, "=")
	if !found || key == "" {
		return tagTemplate{}, errors.New("want key=value")
	}
	for _, reserved := range []string{volumeNameTag, legacyClusterTag, "kubernetes.io", "ebs.csi.aws.com/", "aws:"} {
		if strings.HasPrefix(key, reserved) {
			return tagTemplate{}, fmt.Errorf("tags that start with %s are reserved", reserved)
		}
	}
	parsed, err := template.New(key).Parse(value)
	return tagTemplate{key, parsed}, err
}

func (t tagTemplate) valueFor(claim driver.Claim) (string, error) {
	var value strings.Builder
	if err := t.value.Execute(&value, struct{ PVCName, PVCNamespace, PVName string }{claim.Name, claim.Namespace, claim.PersistentVolume}); err != nil {
		return "", fmt.Errorf("%w: tag %s: %w", driver.ErrInvalid, t.key, err)
	}
	return value.String(), nil
}

// formatAttributes spells the keys as upstream's PersistentVolumes have them.
func formatAttributes(r *annotation.Reader) map[string]string {
	attributes := map[string]string{}
	for _, key := range []annotation.Key[int32]{blockSize, inodeSize, bytesPerInode, inodeCount, clusterSize} {
		if value, set := key.Lookup(r); set {
			attributes[strings.ToLower(key.Name())] = strconv.Itoa(int(value))
		}
	}
	if bigAlloc.Get(r) {
		attributes[strings.ToLower(bigAlloc.Name())] = "true"
	} else if clusterSize.Get(r) != 0 {
		clusterSize.Reject(r, "it needs ext4BigAlloc=true")
	}
	return attributes
}
