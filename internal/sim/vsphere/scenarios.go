package vsphere

import (
	"fmt"
	"regexp"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

const yamlConfig = `global:
  user: %s
  password: %s
  port: %s
  thumbprint: %s
vcenter:
  sim:
    server: 127.0.0.1
    datacenters: [%s, %s]
    ipFamily: [ipv6, ipv4]
labels:
  zone: %s
  region: %s
nodes:
  internalVmNetworkName: backend
  externalNetworkSubnetCidr: 192.0.2.0/24,10.1.0.0/16
  excludeExternalNetworkSubnetCidr: 10.1.255.0/24
`

func scenarios() []sim.Scenario {
	return []sim.Scenario{{Name: "ini"}, {
		Name: "yaml",
		Configure: func(ini string) string {
			value := func(key string) string { return regexp.MustCompile(key + ` = (\S+)`).FindStringSubmatch(ini)[1] }
			return fmt.Sprintf(yamlConfig, User, Password, value("port"), value("thumbprint"), Datacenter, OtherDatacenter, ZoneCategory, RegionCategory)
		},
	}}
}
