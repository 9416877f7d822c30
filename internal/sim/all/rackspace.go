package all

import _ "github.com/cloudkeel/cloudkeel/internal/sim/rackspace" // registers "rackspace"
