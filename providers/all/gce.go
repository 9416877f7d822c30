//go:build !clouds || cloud_gce

package all

import _ "github.com/cloudkeel/cloudkeel/providers/gce" // registers "gce"
