package all

import _ "github.com/cloudkeel/cloudkeel/providers/vsphere" // registers "vsphere"
