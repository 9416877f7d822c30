package all

import _ "github.com/cloudkeel/cloudkeel/providers/rackspace" // registers "rackspace"
