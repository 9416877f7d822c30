package azure_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cloudkeel/cloudkeel/providers/azure"
)

func ExampleNew() {
	ctx := context.Background()
	cloud, err := azure.New(ctx, azure.Config{
		SubscriptionID: "00000000-0000-0000-0000-000000000000", ResourceGroup: "my-cluster", Location: "eastus", UseManagedIdentityExtension: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	instances, _ := cloud.Instances()
	fmt.Println(instances.NodeAddressesByProviderID(ctx, "azure:///subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/my-cluster/providers/Microsoft.Compute/virtualMachines/node-1"))
}
