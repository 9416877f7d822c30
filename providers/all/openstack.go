package all

import _ "github.com/cloudkeel/cloudkeel/providers/openstack" // registers "openstack"
