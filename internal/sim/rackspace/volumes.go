package rackspace

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

const storagePath = "/storage/v1/123456"

func (s Server) serveBlockStorage() {
	s.With(func(state *openstack.State) {
		state.VolumeTypes, state.Xen = map[string]int{"SATA": 75, "SSD": 50}, true
	})
	api := openstack.API{Server: s.Server, Prefix: storagePath, Fault: openstack.NovaFault, Throttle: http.StatusRequestEntityTooLarge}
	api.ServeVolumes(showVolume)
	api.Handle("GET /volumes/detail", http.StatusOK, listVolumes)
	api.Handle("POST /volumes", http.StatusOK, createVolume)
}

func showVolume(v *openstack.Volume) openstack.Object {
	return v.Show(openstack.Object{"display_name": v.Name, "display_description": v.Description, "multiattach": "false"})
}

// listVolumes pages by offset, and gives no sign that there is more.
func listVolumes(state *openstack.State, r *openstack.Request) any {
	defer state.SettleVolumes()
	query := r.URL.Query()
	for name := range query {
		openstack.Require(name == "offset" || name == "display_name", http.StatusBadRequest, "%s is not a simulated filter of volumes", name)
	}
	found := slicesx.Where(state.Volumes, func(v *openstack.Volume) bool {
		return state.IgnoreFilters || !query.Has("display_name") || v.Name == query.Get("display_name")
	})
	offset, err := strconv.Atoi(cmp.Or(query.Get("offset"), "0"))
	openstack.Require(err == nil && offset >= 0, http.StatusBadRequest, "offset param must be a positive integer")
	page := found[min(offset, len(found)):min(offset+state.PageSize, len(found))]
	return openstack.Object{"volumes": append([]openstack.Object{}, slicesx.Map(page, showVolume)...)}
}

func createVolume(state *openstack.State, r *openstack.Request) any {
	type fields struct {
		Name        string `json:"display_name"`
		Description string `json:"display_description"`
		Type        string `json:"volume_type"`
		Size        int
		Metadata    map[string]string
	}
	given := openstack.Strictly[fields](r.Body()["volume"], "display_name display_description volume_type size metadata")
	openstack.Require(given.Size <= 1024, http.StatusBadRequest, "'size' parameter must be at most 1024")
	return openstack.Object{"volume": showVolume(state.NewVolume(&openstack.Volume{
		Name: given.Name, Description: given.Description, Type: cmp.Or(given.Type, "SATA"), Size: given.Size, Metadata: given.Metadata,
	}))}
}

// Enter implements sim.Guest. Rackspace has a config drive and no metadata service.
func (s Server) Enter(m drivertest.Machine) string {
	dir, document := filepath.Join(s.drive, "openstack", "latest"), fmt.Appendf(nil, `{"uuid": %q, "name": %q}`, openstack.ID(m), m.NodeName)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "meta_data.json"), document, 0o600)); err != nil {
		panic(err)
	}
	return fmt.Sprintf("[Metadata]\nconfig-drive = %q\n", s.drive)
}

// Close implements sim.Cloud.
func (s Server) Close() {
	s.Server.Close()
	_ = os.RemoveAll(s.drive) // it is in the temporary directory
}
