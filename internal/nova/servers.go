// Package nova reads servers from the compute API of OpenStack and Rackspace,
// and tells a server which one it is.
package nova

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Server is what a Node needs of a server.
type Server struct {
	ID, Name, Status       string
	Zone                   string `json:"OS-EXT-AZ:availability_zone"`
	AccessIPv4, AccessIPv6 string
	Flavor                 FlavorRef
	Metadata               map[string]string
	// Addresses are by network name.
	Addresses map[string][]Address
}

// Address is one of a server's addresses.
type Address struct {
	Addr string
	// Type is "fixed" or "floating", where the cloud says.
	Type string `json:"OS-EXT-IPS:type"`
}

// State never gives driver.Terminated: a server exists for as long as Nova
// shows it.
func (s Server) State() driver.State {
	switch s.Status {
	case "ACTIVE":
		return driver.Running
	case "SHUTOFF":
		return driver.Stopped
	}
	return driver.Changing
}

var (
	servers = osapi.Collection[Server]{Path: "servers/detail", Key: "servers"}
	uuid    = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// ParseID returns a server ID in its canonical form.
func ParseID(text string) (string, error) {
	id := strings.ToLower(text)
	if !uuid.MatchString(id) {
		return "", fmt.Errorf("%q is not a server's UUID", text)
	}
	return id, nil
}

// Compute is safe for concurrent use.
type Compute struct {
	client  *gophercloud.ServiceClient
	flavors flavorNames
}

// New returns a Compute on an authenticated client.
func New(client *gophercloud.ServiceClient) *Compute { return &Compute{client: client} }

// ByID returns driver.ErrNotFound only for Nova's own fault of that meaning.
func (c *Compute) ByID(ctx context.Context, id string) (Server, error) {
	server, err := osapi.Get[Server](ctx, c.client, "servers", "server", id)
	if osapi.ItemNotFound(err) {
		return Server{}, driver.ErrNotFound
	}
	return server, err
}

// ByName finds the one server with exactly that name, in any status.
func (c *Compute) ByName(ctx context.Context, name string) (Server, error) {
	found, err := servers.List(ctx, c.client, url.Values{"name": {"^" + regexp.QuoteMeta(name) + "$"}})
	if err != nil {
		return Server{}, err
	}
	return Only(found, func(s Server) bool { return s.Name == name })
}

// List returns the project's servers. Nova leaves out those of a cell that it
// cannot reach, or shows them without a name.
func (c *Compute) List(ctx context.Context) ([]Server, error) {
	found, err := servers.List(ctx, c.client, url.Values{"limit": {"1000"}})
	return slicesx.Where(found, func(s Server) bool { return s.Name != "" }), err
}

// Only returns the one server that matches, or driver.ErrNotFound.
func Only(candidates []Server, match func(Server) bool) (Server, error) {
	switch found := slicesx.Where(candidates, match); len(found) {
	case 0:
		return Server{}, driver.ErrNotFound
	case 1:
		return found[0], nil
	default:
		return Server{}, fmt.Errorf("%d servers match, among them %s and %s; give the kubelet a --provider-id", len(found), found[0].ID, found[1].ID)
	}
}
