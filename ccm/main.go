// Command ccm is the cloud-controller-manager for every cloudkeel provider.
package main

import (
	"os"

	"github.com/cloudkeel/cloudkeel/ccm/app"
	_ "github.com/cloudkeel/cloudkeel/providers/all"
)

func main() {
	os.Exit(app.Main())
}
