package all

import _ "github.com/cloudkeel/cloudkeel/internal/sim/gce" // registers "gce"
