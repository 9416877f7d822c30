package volumes

import (
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Request describes a volume to create.
type Request struct {
	// Name makes the request repeatable: one name gives one volume.
	Name string
	Size Range
	// Zones are those allowed, best first. The parameters zone and zones narrow
	// them, or stand in for them.
	Zones []string
	// Shareable is set if several nodes will write to the volume.
	Shareable bool
	// Parameters are a StorageClass's. An unknown one is an error.
	Parameters map[string]string
}

// Range bounds a size in bytes. 0 leaves a bound open.
type Range struct {
	Least, Most int64
}

// parse takes out the parameters that mean the same in every cloud. It returns
// what is left for the driver, and the attributes that the node needs.
func (r Request) parse(kind driver.VolumeKind) (wanted driver.VolumeRequest, attributes map[string]string, err error) {
	switch {
	case r.Name == "":
		return wanted, nil, fmt.Errorf("%w: it has no name", driver.ErrInvalid)
	case r.Shareable && !kind.SharedWrites:
		return wanted, nil, fmt.Errorf("%w: several nodes cannot write to a volume of %s", driver.ErrInvalid, kind.Name)
	}
	wanted = driver.VolumeRequest{Name: r.Name, Shareable: r.Shareable, Parameters: map[string]string{}}
	attributes = map[string]string{}
	var listed []string
	for _, name := range slices.Sorted(maps.Keys(r.Parameters)) {
		switch key, value := strings.ToLower(name), r.Parameters[name]; {
		case key == "csi.storage.k8s.io/pvc/namespace":
			wanted.Claim.Namespace = value
		case key == "csi.storage.k8s.io/pvc/name":
			wanted.Claim.Name = value
		case key == "csi.storage.k8s.io/pv/name":
			wanted.Claim.PersistentVolume = value
		case key == "fstype" || key == "csi.storage.k8s.io/fstype":
			attributes["fstype"] = strings.ToLower(strings.TrimSpace(value))
		case (key == "zone" || key == "zones") && len(kind.ZoneKeys) > 0:
			zones := strings.Fields(strings.ReplaceAll(value, ",", " "))
			if len(zones) == 0 || len(listed) > 0 {
				return wanted, nil, fmt.Errorf("%w: parameter %s=%q: set one of zone and zones, to at least one zone", driver.ErrInvalid, name, value)
			}
			listed = zones
		default:
			wanted.Parameters[name] = value
		}
	}
	if wanted.Zones, err = r.narrow(listed); err != nil {
		return wanted, nil, err
	}
	wanted.Size, err = r.Size.choose(kind)
	return wanted, attributes, err
}

func (r Request) narrow(listed []string) ([]string, error) {
	switch {
	case len(listed) == 0:
		return r.Zones, nil
	case len(r.Zones) == 0:
		return Spread(r.Name, listed), nil
	}
	zones := slicesx.Where(r.Zones, func(zone string) bool { return slices.Contains(listed, zone) })
	if len(zones) == 0 {
		return nil, fmt.Errorf("%w: the class allows the zones %q, and the topology %q", driver.ErrInvalid, listed, r.Zones)
	}
	return zones, nil
}

// Spread orders zones so that each comes first for a share of all volume
// names, and always for the same ones.
func Spread(name string, zones []string) []string {
	if zones = slicesx.SortedSet(zones); len(zones) == 0 {
		return nil
	}
	hash := fnv.New32a()
	hash.Write([]byte(name))
	first := hash.Sum32() % uint32(len(zones))
	return slices.Concat(zones[first:], zones[:first])
}

// choose returns the smallest size in the range, or the default if any will do.
func (r Range) choose(kind driver.VolumeKind) (int64, error) {
	unit, least := max(kind.SizeUnit, 1), r.Least
	switch {
	case r.Least < 0 || r.Most < 0:
		return 0, fmt.Errorf("%w: a size cannot be negative", driver.ErrInvalid)
	case least > math.MaxInt64-unit:
		return 0, fmt.Errorf("%w: no volume has %s", ErrOutOfRange, formatSize(least))
	case least == 0 && r.Most > 0:
		least = max(min(kind.DefaultSize, r.Most/unit*unit), unit)
	case least == 0:
		least = kind.DefaultSize
	}
	size := (least + unit - 1) / unit * unit
	return size, r.admit(size)
}

func (r Range) admit(size int64) error {
	switch {
	case size < r.Least:
		return fmt.Errorf("%w: %s is under the %s asked for", ErrOutOfRange, formatSize(size), formatSize(r.Least))
	case r.Most > 0 && size > r.Most:
		return fmt.Errorf("%w: the nearest size is %s, over the limit of %s", ErrOutOfRange, formatSize(size), formatSize(r.Most))
	}
	return nil
}

func formatSize(size int64) string { return resource.NewQuantity(size, resource.BinarySI).String() }
