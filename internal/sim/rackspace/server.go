// Package rackspace simulates Rackspace's classic public cloud: Identity v2 in
// front of Cloud Block Storage and the compute API of the OpenStack simulator.
package rackspace

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// What the simulator knows. The state's CredentialSecret is the API key.
const (
	Region = "DFW"
	APIKey = openstack.CredentialSecret
	// Flavor has a name that cannot be a label, as all of Rackspace's do.
	Flavor = "general1-2"

	computePath = "/v2/123456"
)

func init() {
	sim.Register(sim.Definition{Name: "rackspace", Start: func() (sim.Cloud, error) { return Start(), nil }})
}

// Server is a running simulator.
type Server struct {
	*openstack.Server
	// drive is the directory of the config drive, made when first needed.
	drive string
}

// Start starts a simulator on a free loopback port.
func Start() Server {
	s := Server{openstack.StartEmpty(), filepath.Join(os.TempDir(), "config-drive-"+rand.Text())}
	s.With(func(state *openstack.State) {
		state.Flavors = []*openstack.Flavor{{Resource: openstack.Resource{ID: Flavor, Name: "2 GB General Purpose v1"}}}
		state.Subnets = append(state.Subnets, &openstack.Subnet{
			Resource: openstack.Resource{ID: "subnet-public-v6"}, NetworkID: openstack.PublicNetwork, CIDR: "2001:db8:1::/64", Version: 6,
		})
	})
	s.ServeNova(computePath, func(api *openstack.API) { api.Throttle = http.StatusRequestEntityTooLarge })
	s.serveBlockStorage()
	openstack.API{Server: s.Server, Prefix: "/v2.0", Open: true, Fault: openstack.NovaFault}.Handle("POST /tokens", http.StatusOK, login)
	return s
}

func login(state *openstack.State, r *openstack.Request) any {
	type credentials struct{ Username, APIKey, Password string }
	var auth struct {
		Key      credentials `json:"RAX-KSKEY:apiKeyCredentials"`
		Password credentials `json:"passwordCredentials"`
		TenantID string
	}
	openstack.Require(json.Unmarshal(r.Body()["auth"], &auth) == nil, http.StatusBadRequest, "Invalid json request body")
	openstack.Require(auth.Key == credentials{Username: openstack.User, APIKey: state.CredentialSecret} ||
		auth.Password == credentials{Username: openstack.User, Password: state.Password}, http.StatusUnauthorized, "Username or api key is invalid.")

	account := openstack.Project
	if auth.TenantID != "" {
		account = auth.TenantID
	}
	type object = openstack.Object
	endpoint := func(region, path string) object {
		return object{"region": region, "publicURL": "http://" + r.Host + path}
	}
	return object{"access": object{
		"token": object{"id": state.IssueToken(account), "expires": "2099-01-01T12:00:00.000-06:00", "tenant": object{"id": account}},
		"serviceCatalog": []object{
			{"name": "cloudBlockStorage", "type": "volume", "endpoints": []object{endpoint("ORD", "/ord"+storagePath), endpoint(Region, storagePath)}},
			// Of these, only the last endpoint answers.
			{"name": "cloudServers", "type": "compute", "endpoints": []object{endpoint(Region, "/v1.0/123456")}},
			{"name": "cloudServersPreprod", "type": "compute", "endpoints": []object{endpoint(Region, "/preprod"+computePath)}},
			{"name": "cloudServersOpenStack", "type": "compute", "endpoints": []object{endpoint("ORD", "/ord"+computePath), endpoint(Region, computePath)}},
		},
	}}
}

// Config implements sim.Cloud.
func (s Server) Config() string { return s.ConfigWith("api-key = " + APIKey) }

// ConfigWith returns a config that reaches the simulator and nothing else, with
// the given lines in [Global].
func (s Server) ConfigWith(credentials string) string {
	return fmt.Sprintf("[Metadata]\nconfig-drive = %s/none\n\n[Global]\nauth-url = %s/v2.0\nregion = %s\nusername = %s\n%s\n",
		os.DevNull, s.URL, Region, openstack.User, credentials)
}

// Launch starts a server on ServiceNet and PublicNet.
func (s Server) Launch() drivertest.Machine {
	m := s.LaunchWith(func(state *openstack.State, i *openstack.Instance) {
		public := state.Plug(i.ID, "subnet-public-v6", openstack.PublicSubnet)
		i.Zone, i.FlavorID, i.AccessIPv6, i.AccessIPv4 = "", Flavor, public.FixedIPs[0].Address, public.FixedIPs[1].Address
	})
	m.ProviderID = "rackspace://" + openstack.ID(m)
	return m
}

// Inspect implements sim.Cloud.
func (Server) Inspect(*v1.Service) (drivertest.Exposure, error) {
	return drivertest.Exposure{}, errors.New("the simulator has no load balancers")
}
