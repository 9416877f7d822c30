package memory_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/cloudkeel/cloudkeel/providers/memory"
)

// As a test double, it shows how your code takes a lost instance or an outage.
func ExampleNew() {
	var world memory.Driver
	world.SetMachine("node-1", memory.Machine{Address: "10.0.0.1"})
	cloud, err := memory.New(&world)
	if err != nil {
		log.Fatal(err)
	}
	instances, _ := cloud.Instances()
	report := func() {
		exists, err := instances.InstanceExistsByProviderID(context.Background(), memory.ProviderID("node-1"))
		fmt.Printf("exists: %t, failed: %t\n", exists, err != nil)
	}

	report()
	world.DeleteMachine("node-1")
	report()
	world.SetOutage(errors.New("no route to host"))
	report()
	// Output:
	// exists: true, failed: false
	// exists: false, failed: false
	// exists: false, failed: true
}
