// Command library uses one provider as a plain library, with no Kubernetes. It
// describes the instances whose provider IDs it is given:
//
//	library -config aws.conf aws:///us-east-1a/i-0123456789abcdef0
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/aws"
	"github.com/cloudkeel/cloudkeel/providers/config"
)

func main() {
	path := flag.String("config", "", "the cloud config; none is needed on one of the cluster's instances")
	flag.Parse()
	if err := describe(context.Background(), *path, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func describe(ctx context.Context, path string, providerIDs []string) error {
	file, err := config.Load(path)
	if err != nil {
		return err
	}
	cloud, err := providers.Open(ctx, aws.Name, file, func(s *providers.Settings) { s.CloudQPS = 10 })
	if err != nil {
		return err
	}
	instances, _ := cloud.InstancesV2()
	for _, id := range providerIDs {
		node := &v1.Node{Spec: v1.NodeSpec{ProviderID: id}}
		// With no cluster to compare with, another account's credentials would give false too.
		exists, err := instances.InstanceExists(ctx, node)
		if err != nil {
			return err
		}
		if !exists {
			fmt.Println(id, "was not found")
			continue
		}
		metadata, err := instances.InstanceMetadata(ctx, node)
		if err != nil {
			return err
		}
		fmt.Printf("%s is a %s in %s, at %v\n", id, metadata.InstanceType, metadata.Zone, metadata.NodeAddresses)
	}
	return nil
}
