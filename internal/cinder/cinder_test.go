package cinder

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const volumeID = "1b4e28ba-2fa1-41ec-8d3d-0242ac130003"

func FuzzVolumeID(f *testing.F) {
	simtest.FuzzProviderID(f, Service{}.ParseVolumeID, volumeID, "1B4E28BA-2FA1-41EC-8D3D-0242AC130003")
}

func TestADiskMatchesOnlyByTheSerialsThatHypervisorsGive(t *testing.T) {
	matches, err := BySerial(volumeID)
	if err != nil {
		t.Fatal(err)
	}
	for serial, want := range map[string]bool{
		volumeID: true, "1b4e28ba-2fa1-41ec-8": true, "1b4e28ba2fa141ec8d3d0242ac130003": true,
		"": false, "1b4e28ba": false, "1b4e28ba-2fa1-41ec-8d3d-0242ac130004": false, volumeID + "0": false,
	} {
		if matches(driver.BlockDevice{Name: "vdb", Serials: []string{serial}}) != want {
			t.Errorf("serial %q: want a match to be %t", serial, want)
		}
	}
	if _, err := BySerial("1b4e28ba"); !errors.Is(err, driver.ErrInvalid) {
		t.Errorf("a short handle gave the error %v", err)
	}
}

func TestOnlyCindersOwn404MeansThatAVolumeIsGone(t *testing.T) {
	for body, want := range map[string]bool{`{"itemNotFound": {"code": 404}}`: true, `{"message": "no route"}`: false, `<html>`: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, http.StatusNotFound) }))
		defer server.Close()
		s := Service{Storage: &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{}, Endpoint: server.URL + "/"}}
		_, readErr := s.Volume(t.Context(), volumeID)
		for _, err := range []error{readErr, s.DeleteVolume(t.Context(), driver.Volume{ID: volumeID})} {
			if err == nil || errors.Is(err, driver.ErrVolumeNotFound) != want {
				t.Errorf("the reply %s gave the error %v", body, err)
			}
		}
	}
}
