package all

import _ "github.com/cloudkeel/cloudkeel/internal/sim/openstack" // registers "openstack"
