package all

import _ "github.com/cloudkeel/cloudkeel/providers/gce" // registers "gce"
