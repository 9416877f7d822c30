//go:build !clouds || cloud_vsphere

package all

import _ "github.com/cloudkeel/cloudkeel/providers/vsphere" // registers "vsphere"
