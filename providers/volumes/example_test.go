package volumes_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

func ExampleManager() {
	ctx := context.Background()
	var world memory.Driver
	world.SetMachine("node-1", memory.Machine{Zone: "zone-a"})
	cloud, err := memory.New(&world)
	if err != nil {
		log.Fatal(err)
	}
	disks, err := cloud.Volumes("") // the provider's default kind
	if err != nil {
		log.Fatal(err)
	}
	disk, err := disks.Create(ctx, volumes.Request{Name: "data", Size: volumes.Range{Least: 2 * driver.GiB}, Zones: []string{"zone-a"}})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := disks.Attach(ctx, disk.ID, "node-1", volumes.Use{Attributes: disk.Attributes}); err != nil {
		log.Fatal(err)
	}
	fmt.Println("in use:", errors.Is(disks.Delete(ctx, disk.ID), volumes.ErrInUse))
	fmt.Println("detach:", disks.Detach(ctx, disk.ID, "node-1"))
	fmt.Println("delete:", disks.Delete(ctx, disk.ID))
	// Output:
	// in use: true
	// detach: <nil>
	// delete: <nil>
}
