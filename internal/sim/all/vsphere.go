package all

import _ "github.com/cloudkeel/cloudkeel/internal/sim/vsphere" // registers "vsphere"
