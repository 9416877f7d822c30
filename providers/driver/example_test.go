package driver_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// racks is a whole driver: it knows each server's rack.
type racks map[string]string

func (racks) ParseProviderID(id string) (string, error) {
	if !strings.HasPrefix(id, "racks://") {
		return "", errors.New("want racks://<name>")
	}
	return id, nil
}

func (r racks) Instance(_ context.Context, ref driver.Ref) (driver.Instance, error) {
	name := ref.Name
	if ref.ProviderID != "" {
		name = strings.TrimPrefix(ref.ProviderID, "racks://")
	}
	rack, found := r[name]
	if !found {
		return driver.Instance{}, driver.ErrNotFound
	}
	return driver.Instance{ProviderID: "racks://" + name, NodeName: name, State: driver.Running, Zone: rack}, nil
}

// Two methods are enough for Instances, InstancesV2 and Zones.
func Example() {
	cloud, err := providers.New("racks", func(driver.Env) (driver.Driver, error) { return racks{"node-1": "rack-7"}, nil })
	if err != nil {
		log.Fatal(err)
	}
	zones, _ := cloud.Zones()
	zone, err := zones.GetZoneByProviderID(context.Background(), "racks://node-1")
	fmt.Println(zone.FailureDomain, err)
	// Output: rack-7 <nil>
}
