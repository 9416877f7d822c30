//go:build !clouds || cloud_azure

package all

import _ "github.com/cloudkeel/cloudkeel/providers/azure" // registers "azure"
