package gce_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cloudkeel/cloudkeel/providers/gce"
)

func ExampleNew() {
	ctx := context.Background()
	cloud, err := gce.New(ctx, gce.Config{Global: gce.Global{
		ProjectID: "my-project", LocalZone: "us-central1-a", NetworkName: "my-network",
		TokenURL: "nil", // Application Default Credentials
	}})
	if err != nil {
		log.Fatal(err)
	}
	instances, _ := cloud.Instances()
	fmt.Println(instances.NodeAddressesByProviderID(ctx, "gce://my-project/us-central1-a/node-1"))
}
