// Package demo walks a manager through a cluster's life and says what happens.
package demo

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/lab"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Demo is one run. Every step checks what it shows, so it is a test too.
type Demo struct {
	Lab    *lab.Lab
	Launch lab.Launch
	Out    io.Writer
	// Features says which steps the provider can take.
	Features sim.Features

	machines []drivertest.Machine
	empty    []string // the cloud's resources before the manager starts
}

// Run shows everything up to the clean-up.
func (d *Demo) Run(ctx context.Context) error {
	for _, step := range []func(context.Context) error{d.nodes, d.loadBalancer, d.routes, d.termination} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *Demo) heading(text string) { fmt.Fprintf(d.Out, "\n== %s\n", text) }

func (d *Demo) table(rows ...string) error {
	table := tabwriter.NewWriter(d.Out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, "   "+row)
	}
	return table.Flush()
}

func (d *Demo) nodes(ctx context.Context) (err error) {
	d.heading("Three Nodes register with only a name, and ccm fills in the rest")
	if d.machines, err = d.Lab.Join(ctx, 3); err != nil {
		return err
	}
	d.empty = d.Lab.Cloud.Resources()
	d.Launch.Flags = append(d.Launch.Flags, "--cluster-cidr="+lab.PodRange, "--route-reconciliation-period=2s")
	if _, err := d.Lab.StartManager(d.Launch); err != nil {
		return err
	}
	nodes, err := d.Lab.AwaitInitialized(ctx)
	if err != nil {
		return err
	}
	rows := []string{"NODE\tPROVIDER ID\tZONE\tADDRESSES"}
	for _, node := range nodes {
		if !slices.ContainsFunc(d.machines, func(m drivertest.Machine) bool {
			return m.NodeName == node.Name && m.ProviderID == node.Spec.ProviderID
		}) {
			return fmt.Errorf("the Node %s got the wrong provider ID %s", node.Name, node.Spec.ProviderID)
		}
		var ips []string
		for _, address := range node.Status.Addresses {
			if address.Type == v1.NodeInternalIP || address.Type == v1.NodeExternalIP {
				ips = append(ips, address.Address)
			}
		}
		rows = append(rows, strings.Join([]string{node.Name, node.Spec.ProviderID, node.Labels[v1.LabelTopologyZone], strings.Join(ips, ", ")}, "\t"))
	}
	return d.table(rows...)
}

func (d *Demo) loadBalancer(ctx context.Context) error {
	d.heading("A Service gets a load balancer")
	if !d.Features.LoadBalancers {
		return d.table("This provider has no load balancers.")
	}
	if err := d.Lab.CreateServices(ctx, sim.Service("web")); err != nil {
		return err
	}
	service, port, err := d.awaitBackends(ctx, len(d.machines))
	if err != nil {
		return err
	}
	ingress := service.Status.LoadBalancer.Ingress[0]
	return d.table("SERVICE\tADDRESS\tPORT\tBACKENDS", fmt.Sprintf("%s\t%s\t%d\t%d", service.Name, ingress.Hostname+ingress.IP, port.Port, len(port.Nodes)))
}

func (d *Demo) awaitBackends(ctx context.Context, count int) (service *v1.Service, port drivertest.ExposedPort, err error) {
	services, err := d.Lab.AwaitAddresses(ctx)
	if err != nil {
		return nil, port, err
	}
	err = d.Lab.Await(ctx, func() error {
		exposure, err := d.Lab.Cloud.Inspect(&services[0])
		if err != nil {
			return err
		}
		if len(exposure.Ports) != 1 || len(exposure.Ports[0].Nodes) != count {
			return fmt.Errorf("want one port with %d backends, have %+v", count, exposure)
		}
		port = exposure.Ports[0]
		return nil
	})
	return &services[0], port, err
}

func (d *Demo) routes(ctx context.Context) error {
	d.heading("Each Node's pod range gets a route")
	if !d.Features.Routes {
		return d.table("This provider has no routes.")
	}
	if _, err := d.Lab.AwaitRoutes(ctx); err != nil {
		return err
	}
	return d.table(append([]string{"What ccm has made in the cloud so far:"}, lab.Beyond(d.Lab.Cloud.Resources(), d.empty)...)...)
}

func (d *Demo) termination(ctx context.Context) error {
	doomed := d.machines[len(d.machines)-1]
	d.heading("The instance behind " + doomed.NodeName + " is terminated (ccm looks again within 35 s)")
	d.Lab.Cloud.Terminate(doomed)
	start := time.Now()
	if err := d.Lab.Silence(ctx, doomed.NodeName); err != nil {
		return err
	}
	if err := d.Lab.AwaitNodeGone(ctx, doomed.NodeName); err != nil {
		return err
	}
	rows := []string{fmt.Sprintf("Its Node was deleted after %s.", time.Since(start).Round(time.Second))}
	nodes, err := d.Lab.Nodes(ctx)
	if err != nil {
		return err
	}
	if len(nodes) != len(d.machines)-1 {
		return fmt.Errorf("want the other Nodes to stay, but %d are left", len(nodes))
	}
	if d.Features.LoadBalancers {
		if _, _, err := d.awaitBackends(ctx, len(nodes)); err != nil {
			return err
		}
		rows = append(rows, fmt.Sprintf("The load balancer has %d backends left.", len(nodes)))
	}
	return d.table(rows...)
}

// CleanUp deletes the Services and Nodes, and checks that nothing is left.
func (d *Demo) CleanUp(ctx context.Context) error {
	d.heading("The Service and the Nodes are deleted")
	if err := d.Lab.DeleteServices(ctx); err != nil {
		return err
	}
	if err := d.Lab.DeleteNodes(ctx); err != nil {
		return err
	}
	err := d.Lab.Await(ctx, func() error {
		if left := lab.Beyond(d.Lab.Cloud.Resources(), d.empty); len(left) > 0 {
			return fmt.Errorf("left in the cloud: %q", left)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.table("Nothing that ccm made is left in the cloud.")
}

// ShowCalls prints the cloud calls spent.
func (d *Demo) ShowCalls() error {
	calls := d.Lab.Cloud.Kit().Calls()
	d.heading(fmt.Sprintf("Cloud calls spent: %d, of which %d were writes", len(calls), len(calls.Writes())))
	counts := map[string]int{}
	for _, operation := range calls.Operations() {
		counts[operation]++
	}
	var rows []string
	for _, operation := range slices.Sorted(maps.Keys(counts)) {
		rows = append(rows, fmt.Sprintf("%s\t%d", operation, counts[operation]))
	}
	return d.table(rows...)
}
