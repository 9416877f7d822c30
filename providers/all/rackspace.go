//go:build !clouds || cloud_rackspace

package all

import _ "github.com/cloudkeel/cloudkeel/providers/rackspace" // registers "rackspace"
