package memory

import (
	"context"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Routes implements [driver.Router].
func (d *Driver) Routes(ctx context.Context, _ string) (routes []driver.Route, err error) {
	err = d.read(ctx, func() {
		for destination, name := range d.routes {
			route := driver.Route{Name: destination.String(), Destination: destination}
			if _, exists := d.machines[name]; exists {
				route.Target.ProviderID = ProviderID(name)
			} else {
				route.Blackhole = true
			}
			routes = append(routes, route)
		}
	})
	return routes, err
}

// CreateRoute implements [driver.Router].
func (d *Driver) CreateRoute(ctx context.Context, req driver.RouteRequest) error {
	return d.write(ctx, func() { put(&d.routes, req.Destination, req.Instance.NodeName) })
}

// DeleteRoute implements [driver.Router].
func (d *Driver) DeleteRoute(ctx context.Context, _ string, route driver.Route) error {
	return d.write(ctx, func() { delete(d.routes, route.Destination) })
}
