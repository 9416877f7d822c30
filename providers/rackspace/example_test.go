package rackspace_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cloudkeel/cloudkeel/providers/rackspace"
)

func ExampleNew() {
	ctx := context.Background()
	cloud, err := rackspace.New(ctx, rackspace.Config{Global: rackspace.Global{
		Username: "kubernetes", APIKey: os.Getenv("RACKSPACE_API_KEY"), Region: "DFW",
	}})
	if err != nil {
		log.Fatal(err)
	}
	instances, _ := cloud.Instances()
	fmt.Println(instances.NodeAddressesByProviderID(ctx, "rackspace://0b6f3a52-7c1e-4d89-9f20-5e8a1c4d7b36"))
}
