package openstack

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Instance is a Nova server. Its addresses are those of its ports.
type Instance struct {
	ID, Name, Status, Zone, FlavorID string
	AccessIPv4, AccessIPv6           string            `json:",omitempty"`
	Metadata                         map[string]string `json:",omitempty"`
	// Unlisted is set if the server's cell is left out of listings.
	Unlisted bool `json:",omitempty"`
}

func (i *Instance) id() string { return i.ID }

// Flavor is a Nova flavor.
type Flavor struct {
	Resource
	// Unlisted is set if only a read by ID shows it, and Deleted if none does.
	Unlisted, Deleted bool `json:",omitempty"`
}

// NovaFault is an error as Nova gives it.
func NovaFault(status int, message string) Object {
	name := map[int]string{400: "badRequest", 403: "forbidden", 404: "itemNotFound", 413: "overLimit"}[status]
	if name == "" {
		name = "computeFault"
	}
	return Object{name: Object{"code": status, "message": message}}
}

// ServeNova serves the compute API below a path, after any changes to it.
func (s *Server) ServeNova(prefix string, changes ...func(*API)) {
	nova := API{Server: s, Prefix: prefix, Fault: NovaFault}
	for _, change := range changes {
		change(&nova)
	}
	nova.serveAttachments()
	nova.Handle("GET /servers/detail", http.StatusOK, listServers)
	nova.Handle("GET /servers/{id}", http.StatusOK, func(state *State, r *Request) any {
		i := must(state.Instances, r.PathValue("id"))
		return Object{"server": state.showServer(r, i, state.PortsOf(i.ID))}
	})
	nova.Handle("GET /flavors/detail", http.StatusOK, func(state *State, r *Request) any {
		listed := slices.DeleteFunc(slices.Clone(state.Flavors), func(f *Flavor) bool { return f.Unlisted || f.Deleted })
		return list(state, r, "flavors", listed, nil, func(f *Flavor) Object { return plain(f.Resource) })
	})
	nova.Handle("GET /flavors/{id}", http.StatusOK, func(state *State, r *Request) any {
		f := must(state.Flavors, r.PathValue("id"))
		Require(!f.Deleted, http.StatusNotFound, "Flavor %s could not be found.", f.ID)
		return Object{"flavor": f.Resource}
	})
}

func listServers(s *State, r *Request) any {
	// The name is a regular expression for the database, which ignores case.
	pattern := r.URL.Query().Get("name")
	expression, err := regexp.Compile("(?i)" + pattern)
	valid(err == nil, "Invalid input for query parameters name.")
	byName := filters[*Instance]{"name": func(i *Instance) []string {
		if expression.MatchString(i.Name) {
			return one(pattern)
		}
		return nil
	}}
	ports := map[string][]*Port{}
	for _, p := range s.Ports {
		ports[p.DeviceID] = append(ports[p.DeviceID], p)
	}
	listed := slices.DeleteFunc(slices.Clone(s.Instances), func(i *Instance) bool { return i.Unlisted })
	return list(s, r, "servers", listed, byName, func(i *Instance) Object { return s.showServer(r, i, ports[i.ID]) })
}

func (s *State) showServer(r *Request, i *Instance, ports []*Port) Object {
	addresses := map[string][]Object{}
	add := func(p *Port, address, kind string) {
		name, version := Find(s.Networks, p.NetworkID).Name, 4
		if strings.Contains(address, ":") {
			version = 6
		}
		addresses[name] = append(addresses[name], Object{"addr": address, "version": version, "OS-EXT-IPS:type": kind})
	}
	for _, p := range ports {
		for _, address := range p.addresses() {
			add(p, address, "fixed")
		}
		for _, ip := range s.FloatingIPs {
			if ip.PortID == p.ID {
				add(p, ip.Address, "floating")
			}
		}
	}
	if i.Status == "BUILD" {
		clear(addresses)
	}
	flavor := Object{"id": i.FlavorID}
	if r.minor("X-OpenStack-Nova-API-Version", "2.") >= 47 {
		flavor = Object{"original_name": Find(s.Flavors, i.FlavorID).Name}
	}
	return Object{
		"id": i.ID, "name": i.Name, "status": i.Status, "OS-EXT-AZ:availability_zone": i.Zone, "flavor": flavor,
		"accessIPv4": i.AccessIPv4, "accessIPv6": i.AccessIPv6, "metadata": i.Metadata, "addresses": addresses,
	}
}
