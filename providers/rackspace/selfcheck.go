package rackspace

import (
	"context"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

var _ driver.SelfChecker = (*cloud)(nil)

// Identity implements driver.SelfChecker.
func (c *cloud) Identity(context.Context, string) (driver.Identity, error) {
	return driver.Identity{Place: "Region " + c.region}, nil
}

// SelfChecks implements driver.SelfChecker.
func (c *cloud) SelfChecks(string) []driver.Check { return c.nova.SelfChecks() }
