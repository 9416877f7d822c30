// Package cinder is the part of a volume driver that OpenStack's Cinder and
// Rackspace's Cloud Block Storage have in common.
package cinder

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// DeviceKey is upstream's name for the device in the publish context.
const DeviceKey = "DevicePath"

// Service is a driver.Attacher, and a driver.VolumeDriver but for Kind and
// PlanVolume.
type Service struct {
	Storage, Compute *gophercloud.ServiceClient
	// V1 is set for the first version of the API. It spells names differently
	// and has no links between pages.
	V1 bool
	// IgnoreZones is set if a volume's zone says nothing of which servers reach it.
	IgnoreZones bool
}

var _ driver.Attacher = Service{}

// record is a volume as either version of the API shows it.
type record struct {
	ID, Name, Status string
	DisplayName      string `json:"display_name"`
	Size             int64
	Type             string `json:"volume_type"`
	Zone             string `json:"availability_zone"`
	// Multiattach is a boolean, or in the first version its text.
	Multiattach flag
	Attachments []struct {
		ServerID string `json:"server_id"`
		Device   string
	}
}

type flag bool

func (f *flag) UnmarshalJSON(text []byte) error {
	*f = string(text) == `true` || string(text) == `"true"`
	return nil
}

var records = osapi.Collection[record]{Path: "volumes/detail", Key: "volumes"}

// ParseVolumeID implements driver.VolumeDriver.
func (Service) ParseVolumeID(handle string) (string, error) {
	id, err := nova.ParseID(handle)
	if err != nil {
		return "", fmt.Errorf("%q is not a volume's UUID", handle)
	}
	return id, nil
}

// Volume implements driver.VolumeDriver.
func (s Service) Volume(ctx context.Context, id string) (driver.Volume, error) {
	found, err := osapi.Get[record](ctx, s.Storage, "volumes", "volume", id)
	if err != nil {
		return driver.Volume{}, volumeError(err)
	}
	return s.translate(found), nil
}

// ListVolumes leaves none out, since a PersistentVolume may name any.
func (s Service) ListVolumes(ctx context.Context) ([]driver.Volume, error) {
	found, err := s.list(ctx, nil)
	return slicesx.Map(found, s.translate), err
}

func (s Service) list(ctx context.Context, query url.Values) ([]record, error) {
	if s.V1 {
		return records.ListByOffset(ctx, s.Storage, query, func(r record) string { return r.ID })
	}
	return records.List(ctx, s.Storage, query)
}

// translate rests on Cinder showing an attachment only once it is complete.
// Before that, the volume is merely "reserved" or "attaching".
func (s Service) translate(r record) driver.Volume {
	volume := driver.Volume{ID: r.ID, Size: r.Size * driver.GiB, State: stateOf(r.Status), Shareable: bool(r.Multiattach)}
	if zone := nova.Label(r.Zone); zone != "" && !s.IgnoreZones {
		volume.Zones = []string{zone}
	}
	state := driver.Attached
	if r.Status == "detaching" { // Cinder does not say from which server
		state = driver.Detaching
	}
	for _, a := range r.Attachments {
		volume.Attachments = append(volume.Attachments, driver.Attachment{NodeID: cmp.Or(a.ServerID, "(not a server)"), State: state, Device: a.Device})
	}
	return volume
}

func stateOf(status string) driver.VolumeState {
	switch status {
	case "available", "in-use":
		return driver.VolumeReady
	case "deleting":
		return driver.VolumeDeleting
	case "error", "error_deleting", "error_extending", "error_restoring", "error_backing-up", "error_managing":
		return driver.VolumeFailed
	}
	return driver.VolumeChanging
}

// DeleteVolume never cascades: a volume with snapshots is an error.
func (s Service) DeleteVolume(ctx context.Context, volume driver.Volume) error {
	_, err := s.Storage.Delete(ctx, s.Storage.ServiceURL("volumes", volume.ID), nil) //nolint:bodyclose // the SDK closes it
	return volumeError(err)
}

// Grow sends the given microversion, if any.
func (s Service) Grow(ctx context.Context, id string, size int64, microversion string) error {
	type extension struct {
		Size int64 `json:"new_size"`
	}
	client, body := atMicroversion(s.Storage, microversion), map[string]extension{"os-extend": {size / driver.GiB}}
	_, err := client.Post(ctx, client.ServiceURL("volumes", id, "action"), body, nil, nil) //nolint:bodyclose // the SDK closes it
	return volumeError(err)
}

func atMicroversion(client *gophercloud.ServiceClient, microversion string) *gophercloud.ServiceClient {
	copied := *client
	copied.Microversion = cmp.Or(microversion, client.Microversion)
	return &copied
}
