package openstack

import (
	"fmt"
	"net/http"
	"os"
	"slices"

	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

const (
	attaching = "attaching"
	attached  = "attached"
	detaching = "detaching"
)

// Attachment joins a volume to a server.
type Attachment struct{ ServerID, Device, State string }

func (v *Volume) attachmentTo(serverID string) *Attachment {
	if i := slices.IndexFunc(v.Attachments, func(a *Attachment) bool { return a.ServerID == serverID }); i >= 0 {
		return v.Attachments[i]
	}
	return nil
}

func (a API) serveAttachments() {
	a.Handle("POST /servers/{id}/os-volume_attachments", http.StatusOK, attachVolume)
	a.Handle("DELETE /servers/{id}/os-volume_attachments/{volume}", http.StatusAccepted, detachVolume)
}

func (s *State) settledServer(r *Request) *Instance {
	i := must(s.Instances, r.PathValue("id"))
	Require(i.Status != "BUILD" && i.Status != "ERROR", http.StatusConflict, "Cannot change the volumes of instance %s while it is in %s", i.ID, i.Status)
	return i
}

func attachVolume(s *State, r *Request) any {
	type fields struct{ VolumeID string }
	i, v := s.settledServer(r), must(s.Volumes, Strictly[fields](r.Body()["volumeAttachment"], "volumeId").VolumeID)
	valid(v.attachmentTo(i.ID) == nil, "Invalid volume: volume %s already attached", v.ID)
	valid(v.Status == "available" || v.Status == "in-use" && v.Multiattach, "Invalid volume: Volume %s status must be available to reserve.", v.ID)
	valid(!v.Multiattach || r.minor("X-OpenStack-Nova-API-Version", "2.") >= 60, "Multiattach volumes are only supported starting with compute API version 2.60.")
	a := &Attachment{ServerID: i.ID, Device: s.freeDevice(i.ID), State: attaching}
	v.Status, v.Attachments = "reserved", append(v.Attachments, a)
	return Object{"volumeAttachment": Object{"id": v.ID, "volumeId": v.ID, "serverId": i.ID, "device": a.Device}}
}

func (s *State) freeDevice(serverID string) string {
	pattern := "/dev/vd%c"
	if s.Xen {
		pattern = "/dev/xvd%c"
	}
	for letter := 'b'; ; letter++ {
		Require(letter <= 'z', http.StatusForbidden, "The maximum allowed number of disk devices to attach to a single instance has been exceeded.")
		name := fmt.Sprintf(pattern, letter)
		if !slices.ContainsFunc(s.Volumes, func(v *Volume) bool { a := v.attachmentTo(serverID); return a != nil && a.Device == name }) {
			return name
		}
	}
}

func detachVolume(s *State, r *Request) any {
	i, v := s.settledServer(r), must(s.Volumes, r.PathValue("volume"))
	a := v.attachmentTo(i.ID)
	Require(a != nil, http.StatusNotFound, "Instance %s is not attached to volume %s", i.ID, v.ID)
	valid(v.Status == "in-use", "Invalid volume: Unable to detach volume. Volume status must be 'in-use' and attach_status must be 'attached' to detach.")
	v.Status, a.State = detaching, detaching
	return nil
}

func (s *State) releaseVolumes(serverID string) {
	for _, v := range s.Volumes {
		if a := v.attachmentTo(serverID); a != nil {
			a.State = detaching
			v.rest()
		}
	}
}

// Enter implements sim.Guest.
func (s *Server) Enter(m drivertest.Machine) string {
	s.With(func(state *State) { state.Local = ID(m) })
	return fmt.Sprintf("[Metadata]\nurl = %s\nconfig-drive = %s/none\n", s.URL, os.DevNull)
}

// Devices implements sim.Guest. A virtio disk's name is one letter past what
// Nova reports, and its serial is cut short.
func (s *Server) Devices(m drivertest.Machine) (devices []driver.BlockDevice) {
	s.With(func(state *State) {
		if devices = []driver.BlockDevice{{Name: "vda"}, {Name: "vdb"}}; state.Xen {
			devices = []driver.BlockDevice{{Name: "xvda"}}
		}
		for _, v := range state.Volumes {
			switch a := v.attachmentTo(ID(m)); {
			case a == nil || a.State == attaching:
			case state.Xen:
				devices = append(devices, driver.BlockDevice{Name: a.Device[len("/dev/"):]})
			default:
				devices = append(devices, driver.BlockDevice{Name: fmt.Sprintf("vd%c", a.Device[len("/dev/vd")]+1), Serials: one(v.ID[:20])})
			}
		}
	})
	return devices
}
