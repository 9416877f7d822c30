package gce

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	// unspecified stands for the project or the place in the handle of a
	// migrated kubernetes.io/gce-pd volume.
	unspecified = "UNSPECIFIED"
	multiZone   = "multi-zone"
)

// place is a project's zone or region. Unlike a link, it tells a project or
// disk named "zones" from the collection.
type place struct {
	project, location string
	regional          bool
}

// diskRef names a disk.
type diskRef struct {
	place
	name string
}

func (d diskRef) link() link {
	if d.regional {
		return regionalLink(d.project, d.location, "disks", d.name)
	}
	return zonalLink(d.project, d.location, "disks", d.name)
}

// deviceName is the one that upstream attaches the disk under.
func (d diskRef) deviceName() string {
	if d.regional {
		return d.name + "_regional"
	}
	return d.name
}

// splitPath reads projects/<project>/<zones or regions>/<location>/<collection>/<name>.
func splitPath(path, collection string) (at place, name string, ok bool) {
	parts := strings.Split(path, "/")
	if len(parts) != 6 || parts[0] != "projects" || parts[2] != "zones" && parts[2] != "regions" || parts[4] != collection {
		return place{}, "", false
	}
	return place{project: parts[1], location: parts[3], regional: parts[2] == "regions"}, parts[5], namePattern.MatchString(parts[5])
}

func parseHandle(handle string) (diskRef, error) {
	at, name, ok := splitPath(handle, "disks")
	switch {
	case !ok || at.project != unspecified && !projectPattern.MatchString(at.project) || at.location != unspecified && !namePattern.MatchString(at.location):
		return diskRef{}, errors.New("want projects/<project>/zones/<zone>/disks/<name> or projects/<project>/regions/<region>/disks/<name>")
	case at.location == multiZone:
		return diskRef{}, fmt.Errorf("%w: multi-zone volumes are not supported", driver.ErrUnmanaged)
	}
	return diskRef{at, name}, nil
}

// ParseVolumeID accepts any project and place: a handle names both, so the
// cloud's "not found" is about the right disk.
func (d disks) ParseVolumeID(handle string) (string, error) {
	ref, err := parseHandle(handle)
	if err != nil {
		return "", err
	}
	if ref.project == unspecified || ref.project == d.cloud.cfg.ProjectID {
		ref.project = d.cloud.project
	}
	if ref.regional && ref.location == unspecified {
		ref.location = d.cloud.region
	}
	return ref.link().String(), nil
}

func (disks) ParseNodeID(id string) (string, error) {
	if at, _, ok := splitPath(id, "instances"); !ok || at.regional || !projectPattern.MatchString(at.project) || !zonePattern.MatchString(at.location) {
		return "", errors.New("want projects/<project>/zones/<zone>/instances/<name>")
	}
	return id, nil
}
