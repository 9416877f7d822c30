package vsphere_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cloudkeel/cloudkeel/providers/vsphere"
)

func ExampleNew() {
	ctx := context.Background()
	cloud, err := vsphere.New(ctx, vsphere.Config{Global: vsphere.VCenter{
		Server: "vcenter.example.com", User: "kubernetes@vsphere.local", Password: os.Getenv("VCENTER_PASSWORD"),
	}})
	if err != nil {
		log.Fatal(err)
	}
	instances, _ := cloud.Instances()
	fmt.Println(instances.NodeAddressesByProviderID(ctx, "vsphere://4210c3a8-7c1e-4d89-9f20-5e8a1c4d7b36"))
}
