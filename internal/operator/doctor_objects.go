package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/internal/commas"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// ailment is one way in which objects can be wrong. All that have it share a
// finding, since a wrong region is one mistake and not five thousand.
type ailment struct {
	status        Status
	problem, cure string
}

var (
	nodeUnanswered = &ailment{Failed, "The lookup failed for", "Put right what the message names. " + cureAccess}
	nodeMissing    = &ailment{Failed, "There is no instance for",
		"Check that the credentials and region are this cluster's. If they are, the machine is gone: the manager deletes its Node, or you can."}
	nodeMisnamed = &ailment{Failed, "No instance has the name of",
		"Check that the credentials and region are this cluster's. If they are, give the kubelet a --provider-id or the name that the cloud uses."}
	nodeForeign = &ailment{Failed, "The provider ID is unusable on",
		"Check the kubeconfig and the region. A provider ID cannot be changed: correct the kubelet's --provider-id and register the Node anew."}
	nodeUndescribed = &ailment{Failed, "The instance was found, but cannot describe", "Put right what the message names."}
	nodeUnclaimed   = &ailment{Warning, "The instance lacks the cluster's mark, so no load balancer sends to",
		"Check that the config names this cluster. If it does, mark the instance as the provider's page says."}
	nodeUnmanaged = &ailment{Unchecked, "Another controller has", ""}

	serviceLost = &ailment{Failed, "There is an address, but no load balancer, for",
		"Check that --cluster-name, the config and the credentials are those of the manager that made it. Otherwise ccm makes a new one at another address."}
	serviceUnplanned = &ailment{Failed, "No plan can be made for", "Put right the annotation or permission that the message names. ccm plan shows each Service."}
	serviceBusy      = &ailment{Unchecked, "The cloud is still changing", ""}
)

// complaint is an object's ailment, which is nil if it has none.
type complaint struct {
	*ailment
	object string
	cause  error
}

// addComplaints adds a finding for each ailment, or else says that all is well.
func (d *Diagnosis) addComplaints(check string, complaints []complaint, well string) {
	complaints = slicesx.Where(complaints, func(c complaint) bool { return c.ailment != nil })
	if !slices.ContainsFunc(complaints, func(c complaint) bool { return c.status == Failed }) {
		d.Add(check, OK, well, "")
	}
	for len(complaints) > 0 {
		first := complaints[0]
		alike := func(c complaint) bool { return c.ailment == first.ailment }
		detail := first.problem + " " + commas.Few(slicesx.Map(slicesx.Where(complaints, alike), func(c complaint) string { return c.object })) + "."
		if first.cause != nil {
			detail += " " + first.object + ": " + strings.ReplaceAll(first.cause.Error(), "\n", "; ")
		}
		d.Add(check, first.status, detail, first.cure)
		complaints = slices.DeleteFunc(complaints, alike)
	}
}

func (s *Session) checkNodes(ctx context.Context, d *Diagnosis) {
	if len(s.nodes) == 0 {
		d.Add("Nodes", Unchecked, "The cluster has none, so nothing shows that this is its cloud.", "")
		return
	}
	instances, _ := s.Cloud.InstancesV2()
	matches := s.census(ctx, s.newInventory())
	complaints := each(s.Progress, "Describing the Nodes", matches, func(m match) complaint {
		name := m.node.Name
		switch {
		case m.unmanaged():
			return complaint{nodeUnmanaged, name, nil}
		case m.foreign():
			return complaint{nodeForeign, name, m.err}
		case m.missing() && m.node.Spec.ProviderID == "":
			return complaint{nodeMisnamed, name, nil}
		case m.missing():
			return complaint{nodeMissing, name, m.err}
		case m.err != nil:
			return complaint{nodeUnanswered, name, m.err}
		case m.instance.Unclaimed:
			return complaint{nodeUnclaimed, name, nil}
		case m.instance.State != driver.Running:
			return complaint{} // it may well have no addresses
		}
		if err := planMetadata(ctx, &Object{}, instances, m.node); err != nil {
			return complaint{nodeUndescribed, name, err}
		}
		return complaint{}
	})
	found := len(slicesx.Where(matches, func(m match) bool { return m.err == nil }))
	d.addComplaints("Nodes", complaints, fmt.Sprintf("%d of %d map to an instance.", found, len(matches)))
}

// checkServices is also the test of the cluster's identity that matters most:
// under the wrong name, every load balancer looks lost.
func (s *Session) checkServices(ctx context.Context, d *Diagnosis) {
	if !s.uses(driver.LoadBalancers) {
		return
	}
	nodes := slicesx.Where(s.nodes, cluster.Balanceable)
	services := slicesx.Where(s.services, func(service *v1.Service) bool { return wantsBalancer(service) && !needsCleanup(service) })
	complaints := each(s.Progress, "Checking Services", services, func(service *v1.Service) complaint {
		plan, err := s.balancer().Preview(ctx, driver.IntentEnsure, s.ClusterName, service, nodes)
		switch {
		case errors.Is(err, driver.ErrUnmanaged):
		case errors.Is(err, driver.ErrBusy):
			return complaint{serviceBusy, nameOf(service), nil}
		case err != nil:
			return complaint{serviceUnplanned, nameOf(service), err}
		case !plan.Exists && len(service.Status.LoadBalancer.Ingress) > 0:
			return complaint{serviceLost, nameOf(service), nil}
		}
		return complaint{}
	})
	d.addComplaints("Services", complaints, fmt.Sprintf("None of %d has a bad setting or has lost its load balancer.", len(services)))
}
