package providers_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	_ "github.com/cloudkeel/cloudkeel/providers/memory"
)

func ExampleOpen() {
	ctx := context.Background()
	file, err := config.Read("cloud.conf", strings.NewReader("[Instance \"node-1\"]\nAddress = 10.0.0.1\n"))
	if err != nil {
		log.Fatal(err)
	}
	cloud, err := providers.Open(ctx, "memory", file, func(s *providers.Settings) { s.CloudQPS = 10 })
	if err != nil {
		log.Fatal(err)
	}
	instances, _ := cloud.Instances()
	fmt.Println(instances.NodeAddressesByProviderID(ctx, "memory://node-1"))
	// Output: [{InternalIP 10.0.0.1}] <nil>
}
