//go:build !clouds || cloud_openstack

package all

import _ "github.com/cloudkeel/cloudkeel/providers/openstack" // registers "openstack"
