package app_test

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/cloudkeel/cloudkeel/ccm/app"
)

func ExampleMain() {
	os.Args = []string{"ccm", "support"}
	status := app.Main(&cobra.Command{
		Use: "support", Short: "Say where to get help",
		Run: func(*cobra.Command, []string) { fmt.Println("Write to support@example.com.") },
	})
	fmt.Println("exit status", status)
	// Output:
	// Write to support@example.com.
	// exit status 0
}
