// Command vendor-ccm is a vendor's own ccm: every command and flag of the
// original, with one provider and a command of its own.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cloudkeel/cloudkeel/ccm/app"
	_ "github.com/cloudkeel/cloudkeel/providers/aws"
)

// With nothing to add, all of main is os.Exit(app.Main()).
func main() {
	cmd, err := app.NewCommand()
	if err != nil {
		log.Fatal(err)
	}
	cmd.AddCommand(&cobra.Command{
		Use: "support", Short: "Say where to get help",
		Run: func(cmd *cobra.Command, _ []string) { cmd.Println("Write to support@example.com.") },
	})

	// When the context ends, the manager finishes its writes and gives up its lease.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := cmd.ExecuteContext(ctx); err != nil {
		log.Fatal(err)
	}
}
