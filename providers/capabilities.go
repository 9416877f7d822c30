package providers

import (
	"slices"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// implemented returns the capabilities that d's type has.
func implemented(d driver.Driver) []driver.Capability {
	capabilities := []driver.Capability{driver.Instances}
	if _, ok := d.(driver.Lister); ok {
		capabilities = append(capabilities, driver.Listing)
	}
	if _, ok := d.(driver.LocalIdentifier); ok {
		capabilities = append(capabilities, driver.LocalInstance)
	}
	if _, ok := d.(driver.LoadBalancerPlanner); ok {
		capabilities = append(capabilities, driver.LoadBalancers)
	}
	if _, ok := d.(driver.FootprintLister); ok {
		capabilities = append(capabilities, driver.Orphans)
	}
	if _, ok := d.(driver.Router); ok {
		capabilities = append(capabilities, driver.Routes)
	}
	if _, ok := d.(driver.PodCIDRReporter); ok {
		capabilities = append(capabilities, driver.PodCIDRs)
	}
	if _, ok := d.(driver.KeyService); ok {
		capabilities = append(capabilities, driver.Keys)
	}
	if _, ok := d.(driver.VolumeProvider); ok {
		capabilities = append(capabilities, driver.Volumes)
	}
	return capabilities
}

// Supports reports whether the driver has a capability and its config leaves
// it on.
func (c *Cloud) Supports(capability driver.Capability) bool {
	if switchable, ok := c.driver.(driver.Switchable); ok && switchable.Disabled(capability) {
		return false
	}
	if capability == driver.Orphans && !c.Supports(driver.LoadBalancers) {
		return false
	}
	return slices.Contains(implemented(c.driver), capability)
}
