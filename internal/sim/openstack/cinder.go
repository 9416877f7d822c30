package openstack

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// The volume types of a simulated Cinder.
const (
	DefaultVolumeType = "__DEFAULT__"
	SharedVolumeType  = "multiattach"
)

// Volume is a Cinder volume. One in transit settles after it has been shown.
type Volume struct {
	ID, Name, Description, Type, Zone, Status string
	Size                                      int
	Multiattach                               bool
	Metadata                                  map[string]string
	Hints                                     map[string][]string
	Attachments                               []*Attachment
	// Snapshots keep it from being deleted.
	Snapshots int
	// Stalled holds it in its status.
	Stalled bool
	NewSize int
}

func (v *Volume) id() string { return v.ID }

// Storage is what a cloud's volumes may be.
type Storage struct {
	// VolumeTypes gives each type's least size in GiB.
	VolumeTypes map[string]int
	// VolumeZones has the default first. ZoneFallback uses it for an unknown one.
	VolumeZones  []string
	ZoneFallback bool
	// VolumeQuota is in GiB.
	VolumeQuota int
	// FailVolumes sends new and growing volumes into an error status.
	FailVolumes bool
	// Xen guests name their disks as Nova says, and see no serials.
	Xen bool
}

func defaultStorage() Storage {
	return Storage{VolumeTypes: map[string]int{DefaultVolumeType: 1, SharedVolumeType: 1}, VolumeZones: []string{Zone}, VolumeQuota: 10_000}
}

func (s *Server) serveCinder() {
	cinder := API{Server: s, Prefix: "/volume/v3/" + Project, Fault: NovaFault}
	cinder.ServeVolumes((*Volume).showV3)
	cinder.Handle("GET /volumes/detail", http.StatusOK, listVolumes)
	cinder.Handle("POST /volumes", http.StatusAccepted, createVolume)
	cinder.Handle("POST /volumes/{id}/action", http.StatusAccepted, extendVolume)
}

// ServeVolumes serves the calls that all versions of Cinder's API share.
func (a API) ServeVolumes(show func(*Volume) Object) {
	a.Handle("GET /volumes/{id}", http.StatusOK, func(s *State, r *Request) any {
		defer s.SettleVolumes()
		return Object{"volume": show(must(s.Volumes, r.PathValue("id")))}
	})
	a.Handle("DELETE /volumes/{id}", http.StatusAccepted, deleteVolume)
}

// NewVolume checks and stores a volume that a client has asked for.
func (s *State) NewVolume(v *Volume) *Volume {
	least, known := s.VolumeTypes[v.Type]
	Require(known, http.StatusNotFound, "Volume type with name %s could not be found.", v.Type)
	valid(v.Size >= least, "Invalid input for field/attribute size: it must be at least %d.", least)
	valid(len(v.Name) <= 255, "Invalid input for field/attribute name: it is too long.")
	for key, value := range v.Metadata {
		valid(key != "" && len(key) <= 255 && len(value) <= 255, "Invalid input for field/attribute metadata.")
	}
	if !slices.Contains(s.VolumeZones, v.Zone) {
		valid(v.Zone == "" || s.ZoneFallback, "Availability zone '%s' is invalid.", v.Zone)
		v.Zone = s.VolumeZones[0]
	}
	s.reserveStorage(v.Size)
	v.ID, v.Name, v.Status, v.Multiattach = s.NewID(), strings.TrimSpace(v.Name), "creating", v.Type == SharedVolumeType
	s.Volumes = append(s.Volumes, v)
	return v
}

func (s *State) reserveStorage(more int) {
	for _, v := range s.Volumes {
		more += v.Size
	}
	Require(more <= s.VolumeQuota, http.StatusRequestEntityTooLarge, "VolumeSizeExceedsAvailableQuota: Requested volume exceeds allowed gigabytes quota.")
}

func createVolume(s *State, r *Request) any {
	type fields struct {
		Name, Description string
		Size              int
		Type              string `json:"volume_type"`
		Zone              string `json:"availability_zone"`
		Metadata          map[string]string
	}
	body := r.Body()
	given := Strictly[fields](body["volume"], "name description size volume_type availability_zone metadata")
	v := &Volume{
		Name: given.Name, Description: given.Description, Size: given.Size,
		Type: cmp.Or(given.Type, DefaultVolumeType), Zone: given.Zone, Metadata: given.Metadata,
	}
	if hints, found := body["OS-SCH-HNT:scheduler_hints"]; found {
		valid(json.Unmarshal(hints, &v.Hints) == nil, "Invalid input for field/attribute scheduler_hints.")
	}
	return Object{"volume": s.NewVolume(v).showV3()}
}

// Strictly decodes an object that may hold only the allowed fields.
func Strictly[T any](raw json.RawMessage, allowed string) (decoded T) {
	over(Object{}, raw, allowed)
	err := json.Unmarshal(raw, &decoded)
	valid(err == nil, "Invalid input: %v", err)
	return decoded
}

func listVolumes(s *State, r *Request) any {
	name := r.URL.Query().Get("name")
	byName := filters[*Volume]{"name": func(v *Volume) []string {
		if strings.EqualFold(v.Name, name) { // as the database compares
			return one(name)
		}
		return nil
	}}
	if marker := r.URL.Query().Get("marker"); marker != "" {
		must(s.Volumes, marker)
	}
	defer s.SettleVolumes()
	return list(s, r, "volumes", s.Volumes, byName, (*Volume).showV3)
}

func (v *Volume) showV3() Object {
	return v.Show(Object{"name": v.Name, "description": v.Description, "multiattach": v.Multiattach})
}

// Show adds the fields that all versions of the API have. An attachment is left
// out until it is complete.
func (v *Volume) Show(fields Object) Object {
	attachments := []Object{}
	for _, a := range v.Attachments {
		if a.State != attaching {
			attachments = append(attachments, Object{"id": v.ID, "volume_id": v.ID, "server_id": a.ServerID, "device": a.Device})
		}
	}
	fields["id"], fields["status"], fields["size"], fields["attachments"] = v.ID, v.Status, v.Size, attachments
	fields["volume_type"], fields["availability_zone"], fields["metadata"] = v.Type, v.Zone, v.Metadata
	return fields
}

func extendVolume(s *State, r *Request) any {
	type fields struct {
		Size int `json:"new_size"`
	}
	v, size := must(s.Volumes, r.PathValue("id")), Strictly[fields](r.Body()["os-extend"], "new_size").Size
	online := r.minor("OpenStack-API-Version", "volume 3.") >= 42
	valid(v.Status == "available" || v.Status == "in-use" && online, "Invalid volume: status must be available to extend, currently %s.", v.Status)
	valid(size > v.Size, "New size for extend must be greater than current size.")
	s.reserveStorage(size - v.Size)
	v.Status, v.NewSize = "extending", size
	return nil
}

// minor returns N from a header of the form <prefix>N.
func (r *Request) minor(header, prefix string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(r.Header.Get(header), prefix))
	return n
}

func deleteVolume(s *State, r *Request) any {
	v := must(s.Volumes, r.PathValue("id"))
	valid(slices.Contains([]string{"available", "error", "error_restoring", "error_extending"}, v.Status) && len(v.Attachments)+v.Snapshots == 0,
		"Invalid volume: Volume status must be available or error or error_restoring or error_extending, and it must not be attached or have snapshots.")
	v.Status = "deleting"
	return nil
}

// SettleVolumes takes each volume in transit one step further.
func (s *State) SettleVolumes() {
	remove(&s.Volumes, func(v *Volume) bool { return v.Status == "deleting" && !v.Stalled })
	for _, v := range s.Volumes {
		switch {
		case v.Stalled:
		case v.Status == "creating" && s.FailVolumes:
			v.Status = "error"
		case v.Status == "extending" && s.FailVolumes:
			v.Status = "error_extending"
		case v.Status == "reserved":
			v.Status = attaching
		case v.Status == "extending":
			v.Size = v.NewSize
			v.rest()
		case v.Status == "creating" || v.Status == attaching || v.Status == detaching:
			v.rest()
		}
	}
}

func (v *Volume) rest() {
	remove(&v.Attachments, func(a *Attachment) bool { return a.State == detaching })
	v.Status = "available"
	for _, a := range v.Attachments {
		a.State, v.Status = attached, "in-use"
	}
}

// FillWithVolumes adds n attached volumes, twenty to each made-up server.
func (s *State) FillWithVolumes(n int) {
	var server string
	for i := range n {
		if i%20 == 0 {
			server = s.NewID()
		}
		id := s.NewID()
		s.Volumes = append(s.Volumes, &Volume{ID: id, Name: id, Size: 1, Status: "in-use", Attachments: []*Attachment{{ServerID: server, State: attached}}})
	}
}
