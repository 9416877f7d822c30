// Command floor is ccm with the memory provider, whose answers take no time. The
// benchmark runs it to show what the controllers and the API server cost alone.
package main

import (
	"os"

	"github.com/cloudkeel/cloudkeel/ccm/app"
	_ "github.com/cloudkeel/cloudkeel/providers/memory"
)

func main() {
	os.Exit(app.Main())
}
