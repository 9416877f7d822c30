package annotation_test

import (
	"fmt"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

func Example() {
	annotations := annotation.NewSet("example.com/")
	internal := annotations.Bool("internal", "Gives the load balancer a private address.")
	idle := annotations.Int("idle-timeout", "Seconds until a silent connection is closed.", 1, 4000).Default(60)

	r := annotations.Read(map[string]string{"example.com/internal": "True", "example.com/idle-timeout": "1m"})
	fmt.Println(internal.Get(r), idle.Get(r))
	fmt.Println(r.Err())
	// Output:
	// true 60
	// annotation example.com/idle-timeout="1m": want a whole number from 1 to 4000
}
