package nova

import (
	"context"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// SelfChecks returns the reads that Nodes need of Nova.
func (c *Compute) SelfChecks() []driver.Check {
	return []driver.Check{{
		Name: "listing servers",
		Run: func(ctx context.Context) error {
			_, err := c.List(ctx)
			return err
		},
	}, {
		Name: "listing flavors", Without: "Each flavor is read by itself. If that is denied too, its ID becomes the instance type.",
		Run: func(ctx context.Context) error { return flavors.Try(ctx, c.client) },
	}}
}
