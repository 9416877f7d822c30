// Command vendor-ccm is a vendor's own ccm: every command and flag of the
// original, with one provider and a command of its own.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/cloudkeel/cloudkeel/ccm/app"
	_ "github.com/cloudkeel/cloudkeel/providers/aws"
)

func main() {
	os.Exit(app.Main(&cobra.Command{
		Use: "support", Short: "Say where to get help",
		Run: func(cmd *cobra.Command, _ []string) { cmd.Println("Write to support@example.com.") },
	}))
}
