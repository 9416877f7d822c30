package gce

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const (
	// DiskQuota is the GiB that all disks together may have.
	DiskQuota   = 100 << 10
	largestDisk = 64 << 10
	// mostAttached counts the boot disk.
	mostAttached = 128
)

var (
	// diskTypes says whether IOPS and throughput can be set.
	diskTypes = map[string]bool{
		"pd-standard": false, "pd-balanced": false, "pd-ssd": false, "hyperdisk-balanced": true, "hyperdisk-balanced-high-availability": true,
	}
	labelKey, labelValue = regexp.MustCompile(`^[a-z][-_a-z0-9]{0,62}$`), regexp.MustCompile(`^[-_a-z0-9]{0,63}$`)
)

func (s *Server) serveDisks() {
	for _, scope := range []string{zonal, regional} {
		disks := collection[compute.Disk]{
			name: "disks", scope: scope, table: func(s *State) Table[compute.Disk] { return s.Disks }, accept: acceptDisk,
			user: func(s *State, url string) string { return cmp.Or(s.Disks[pathOf(url)].Users...) },
		}
		disks.serve(s)
		edit(s, disks, "resize", func(r request, disk *compute.Disk, body compute.DisksResizeRequest) *failure {
			if body.SizeGb <= disk.SizeGb {
				return invalid("New disk size '%d' GiB must be larger than existing size '%d' GiB.", body.SizeGb, disk.SizeGb)
			}
			failed := r.checkSize(body.SizeGb, disk.SizeGb)
			if failed == nil {
				disk.SizeGb = body.SizeGb
			}
			return failed
		})
	}
	vms := collection[compute.Instance]{name: "instances", scope: zonal, table: func(s *State) Table[compute.Instance] { return s.Instances }}
	edit(s, vms, "attachDisk", attachDisk)
	s.change("instances.detachDisk", "POST "+zonal+"/instances/{name}/detachDisk", func(r request) *failure {
		vm, failed := vms.get(r.State, r.parent())
		if failed != nil {
			return failed
		}
		name := r.URL.Query().Get("deviceName")
		i := slices.IndexFunc(vm.Disks, func(a *compute.AttachedDisk) bool { return a.DeviceName == name })
		if i < 0 {
			return invalid("No attached disk found with device name '%s'", name)
		}
		r.release(vm, vm.Disks[i])
		vm.Disks = slices.Delete(vm.Disks, i, i+1)
		return nil
	})
}

func acceptDisk(r request, disk, _ *compute.Disk) *failure {
	scope, kind := scopeOf(r.path), lastPart(disk.Type)
	tunable, known := diskTypes[kind]
	switch {
	case !known || r.resolve(disk.Type) != scope+"/diskTypes/"+kind:
		return missing(disk.Type)
	case !tunable && disk.ProvisionedIops+disk.ProvisionedThroughput != 0:
		return invalid("Provisioned IOPS or throughput cannot be specified with disk type %s.", kind)
	}
	for key, value := range disk.Labels {
		if !labelKey.MatchString(key) || !labelValue.MatchString(value) {
			return invalid("Invalid value for field 'resource.labels': '%s=%s'", key, value)
		}
	}
	if key := disk.DiskEncryptionKey; key != nil {
		if r.KeyVersions[key.KmsKeyName] == 0 {
			return invalid("Cloud KMS error when using key %s", key.KmsKeyName)
		}
		key.KmsKeyName += fmt.Sprint("/cryptoKeyVersions/", r.KeyVersions[key.KmsKeyName])
	}
	disk.Type, disk.Status = urlOf(r.resolve(disk.Type)), "READY"
	return cmp.Or(placeDisk(r, disk), r.checkSize(disk.SizeGb, 0))
}

func placeDisk(r request, disk *compute.Disk) *failure {
	replicas := slicesx.SortedSet(slicesx.Map(disk.ReplicaZones, lastPart))
	switch region := r.PathValue("region"); {
	case region == "" && len(replicas) == 0:
		disk.Zone = urlOf(scopeOf(r.path))
	case region == Region && len(disk.ReplicaZones) == 2 && len(replicas) == 2 && len(slicesx.Without(replicas, Zones)) == 0:
		disk.Region = urlOf(scopeOf(r.path))
		disk.ReplicaZones = slicesx.Map(disk.ReplicaZones, func(zone string) string { return urlOf(r.resolve(zone)) })
	default:
		return invalid("Invalid value for field 'resource.replicaZones': a regional disk needs two zones of its region, and a zonal one none")
	}
	return nil
}

func (s *State) checkSize(size, before int64) *failure {
	if size < 1 || size > largestDisk {
		return invalid("Invalid value for field 'resource.sizeGb': '%d'", size)
	}
	total := size - before
	for _, disk := range s.Disks {
		total += disk.SizeGb
	}
	if total > DiskQuota {
		return &failure{http.StatusForbidden, "quotaExceeded", "QUOTA_EXCEEDED", fmt.Sprintf("Quota 'DISKS_TOTAL_GB' exceeded. Limit: %d.0 in region %s.", DiskQuota, Region)}
	}
	return nil
}

func attachDisk(r request, vm *compute.Instance, attached compute.AttachedDisk) *failure {
	disk, failed := refer(r, r.Disks, &attached.Source)
	if failed != nil {
		return failed
	}
	attached.Mode = cmp.Or(attached.Mode, "READ_WRITE")
	attached.DeviceName = cmp.Or(attached.DeviceName, fmt.Sprint("persistent-disk-", len(vm.Disks)))
	switch {
	case disk.Status != "READY":
		return &failure{http.StatusBadRequest, "resourceNotReady", "RESOURCE_NOT_READY", fmt.Sprintf("The resource '%s' is not ready", pathOf(disk.SelfLink))}
	case disk.Zone != vm.Zone && !slices.Contains(disk.ReplicaZones, vm.Zone):
		return invalid("Disk must be in the same zone as the instance.")
	case slices.ContainsFunc(vm.Disks, func(a *compute.AttachedDisk) bool { return strings.EqualFold(a.DeviceName, attached.DeviceName) }):
		return invalid("Attempted to attach disk with duplicate device name '%s'", attached.DeviceName)
	case len(vm.Disks) >= mostAttached:
		return &failure{http.StatusBadRequest, "limitExceeded", "LIMIT_EXCEEDED", fmt.Sprintf("Exceeded limit 'maximum_persistent_disks' on resource '%s'.", vm.Name)}
	}
	for _, user := range disk.Users {
		writes := func(a *compute.AttachedDisk) bool { return a.Source == disk.SelfLink && a.Mode != "READ_ONLY" }
		if user == vm.SelfLink || writes(&attached) || slices.ContainsFunc(r.Instances[pathOf(user)].Disks, writes) {
			return inUse(pathOf(disk.SelfLink), pathOf(user))
		}
	}
	vm.Disks, disk.Users = append(vm.Disks, &attached), append(disk.Users, vm.SelfLink)
	return nil
}

// release takes a VM off the users of its disks.
func (s *State) release(vm *compute.Instance, attached ...*compute.AttachedDisk) {
	for _, a := range attached {
		if disk := s.Disks[pathOf(a.Source)]; disk != nil {
			disk.Users = slicesx.Without(disk.Users, []string{vm.SelfLink})
		}
	}
}
