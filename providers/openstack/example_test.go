package openstack_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cloudkeel/cloudkeel/providers/openstack"
)

func ExampleNew() {
	ctx := context.Background()
	cloud, err := openstack.New(ctx, openstack.Config{Global: openstack.Global{
		AuthURL: "https://keystone.example.com:5000/v3", Region: "RegionOne",
		ApplicationCredentialID:     os.Getenv("OS_APPLICATION_CREDENTIAL_ID"),
		ApplicationCredentialSecret: os.Getenv("OS_APPLICATION_CREDENTIAL_SECRET"),
	}})
	if err != nil {
		log.Fatal(err)
	}
	instances, _ := cloud.Instances()
	fmt.Println(instances.NodeAddressesByProviderID(ctx, "openstack:///0b6f3a52-7c1e-4d89-9f20-5e8a1c4d7b36"))
}
