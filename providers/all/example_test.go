package all_test

import (
	"fmt"

	"github.com/cloudkeel/cloudkeel/providers"
	_ "github.com/cloudkeel/cloudkeel/providers/all"
)

func Example() {
	for _, provider := range providers.Registered() {
		fmt.Println(provider.Name)
	}
	// Output:
	// aws
	// azure
	// gce
	// openstack
	// rackspace
	// vsphere
}
