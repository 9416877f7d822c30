package aws_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cloudkeel/cloudkeel/providers/aws"
)

func ExampleNew() {
	ctx := context.Background()
	cloud, err := aws.New(ctx, aws.Config{Global: aws.Global{
		Region: "us-east-1", VPC: "vpc-0123456789abcdef0", SubnetID: "subnet-0123456789abcdef0", KubernetesClusterID: "my-cluster",
	}})
	if err != nil {
		log.Fatal(err)
	}
	instances, _ := cloud.Instances()
	fmt.Println(instances.NodeAddressesByProviderID(ctx, "aws:///us-east-1a/i-0123456789abcdef0"))
}
