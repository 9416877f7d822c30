package cinder

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Spec is a volume to make. Only Name and Size are required.
type Spec struct {
	Name, Description string
	Size              int64
	// Type is a name or an ID.
	Type, Zone string
	Metadata   map[string]string
	Hints      Hints
}

// Hints are IDs of volumes whose back end a new one must share, or avoid.
type Hints struct {
	SameHost      []string `json:"same_host,omitempty"`
	DifferentHost []string `json:"different_host,omitempty"`
}

// ClaimMetadata returns the keys by which upstream records a volume's claim.
func ClaimMetadata(claim driver.Claim) map[string]string {
	metadata := map[string]string{}
	for what, value := range map[string]string{"pvc/name": claim.Name, "pvc/namespace": claim.Namespace, "pv/name": claim.PersistentVolume} {
		if value != "" {
			metadata["csi.storage.k8s.io/"+what] = value
		}
	}
	return metadata
}

// Plan leaves an existing volume's zone unchecked, since Cinder may have fallen
// back on another than was asked for.
func (s Service) Plan(ctx context.Context, spec Spec) (driver.VolumePlan, error) {
	plan := driver.VolumePlan{Size: spec.Size, Create: func(ctx context.Context) (string, error) { return s.Create(ctx, spec) }}
	existing, err := s.named(ctx, spec.Name)
	if existing == nil {
		return plan, err
	}
	plan.Existing = new(s.translate(*existing))
	// A volume shows its type's name, which an ID cannot be compared with.
	if spec.Type != "" && !isID(spec.Type) && !isID(existing.Type) && !strings.EqualFold(spec.Type, existing.Type) {
		plan.Conflict = "is of type " + existing.Type
	}
	return plan, nil
}

// Resolve returns the ID of the volume with the given ID or name.
func (s Service) Resolve(ctx context.Context, idOrName string) (string, error) {
	if isID(idOrName) {
		volume, err := s.Volume(ctx, strings.ToLower(idOrName))
		if !errors.Is(err, driver.ErrVolumeNotFound) {
			return volume.ID, err
		}
	}
	found, err := s.named(ctx, idOrName)
	switch {
	case err != nil:
		return "", err
	case found == nil:
		return "", fmt.Errorf("%w: no volume has the ID or name %q", driver.ErrInvalid, idOrName)
	}
	return found.ID, nil
}

func isID(text string) bool {
	_, err := nova.ParseID(text)
	return err == nil
}

// named returns nil if no volume has the name. The filter may ignore case, or
// be ignored itself.
func (s Service) named(ctx context.Context, name string) (*record, error) {
	name = strings.TrimSpace(name) // as Cinder stores it
	filter := "name"
	if s.V1 {
		filter = "display_name"
	}
	found, err := s.list(ctx, url.Values{filter: {name}})
	found = slicesx.Where(found, func(r record) bool { return r.Name == name || r.DisplayName == name })
	switch len(found) {
	case 0:
		return nil, err
	case 1:
		return &found[0], nil
	}
	return nil, fmt.Errorf("several volumes are named %q: %s", name, strings.Join(slicesx.Map(found, func(r record) string { return r.ID }), ", "))
}

type createRequest struct {
	Volume struct {
		Name               string            `json:"name,omitempty"`
		Description        string            `json:"description,omitempty"`
		DisplayName        string            `json:"display_name,omitempty"`
		DisplayDescription string            `json:"display_description,omitempty"`
		Size               int64             `json:"size"`
		Type               string            `json:"volume_type,omitempty"`
		Zone               string            `json:"availability_zone,omitempty"`
		Metadata           map[string]string `json:"metadata,omitempty"`
	} `json:"volume"`
	Hints Hints `json:"OS-SCH-HNT:scheduler_hints,omitzero"`
}

// Create makes a volume, even if one has the name, and returns its ID.
func (s Service) Create(ctx context.Context, spec Spec) (string, error) {
	body := createRequest{Hints: spec.Hints}
	v, name := &body.Volume, strings.TrimSpace(spec.Name)
	v.Size, v.Type, v.Zone, v.Metadata = spec.Size/driver.GiB, spec.Type, spec.Zone, spec.Metadata
	if s.V1 {
		v.DisplayName, v.DisplayDescription = name, spec.Description
	} else {
		v.Name, v.Description = name, spec.Description
	}
	var reply struct{ Volume struct{ ID string } }
	opts := gophercloud.RequestOpts{OkCodes: []int{http.StatusOK, http.StatusAccepted}}
	_, err := s.Storage.Post(ctx, s.Storage.ServiceURL("volumes"), body, &reply, &opts) //nolint:bodyclose // the SDK closes it
	return reply.Volume.ID, createError(err)
}
