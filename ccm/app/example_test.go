package app_test

import (
	"fmt"
	"log"

	"github.com/spf13/cobra"

	"github.com/cloudkeel/cloudkeel/ccm/app"
)

func ExampleNewCommand() {
	cmd, err := app.NewCommand()
	if err != nil {
		log.Fatal(err)
	}
	cmd.AddCommand(&cobra.Command{
		Use: "support", Short: "Say where to get help",
		Run: func(*cobra.Command, []string) { fmt.Println("Write to support@example.com.") },
	})
	cmd.SetArgs([]string{"support"})
	if err := cmd.Execute(); err != nil {
		log.Fatal(err)
	}
	// Output: Write to support@example.com.
}
