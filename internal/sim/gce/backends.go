package gce

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

const vmsInNewPool, vmsPerCall = 200, 1000

func (r request) resolveVMs(references []*compute.InstanceReference) []string {
	return slicesx.Map(references, func(vm *compute.InstanceReference) string { return r.resolve(vm.Instance) })
}

func (s *Server) servePools() {
	pools := collection[compute.TargetPool]{
		name: "targetPools", scope: regional, table: func(s *State) Table[compute.TargetPool] { return s.Pools },
		user: func(s *State, url string) string {
			return s.Rules.find(func(rule *compute.ForwardingRule) bool { return rule.Target == url })
		},
		accept: func(r request, pool, _ *compute.TargetPool) *failure {
			vms, checks := slicesx.Map(pool.Instances, r.resolve), pool.HealthChecks
			pool.Instances, pool.HealthChecks, pool.SessionAffinity = nil, nil, cmp.Or(pool.SessionAffinity, "NONE")
			return cmp.Or(addToPool(r, pool, vms, vmsInNewPool), addChecks(r, pool, checks))
		},
	}
	pools.serve(s)
	checksOf := func(references []*compute.HealthCheckReference) []string {
		return slicesx.Map(references, func(c *compute.HealthCheckReference) string { return c.HealthCheck })
	}
	edit(s, pools, "addInstance", func(r request, pool *compute.TargetPool, body compute.TargetPoolsAddInstanceRequest) *failure {
		return addToPool(r, pool, r.resolveVMs(body.Instances), vmsPerCall)
	})
	edit(s, pools, "removeInstance", func(r request, pool *compute.TargetPool, body compute.TargetPoolsRemoveInstanceRequest) *failure {
		pool.Instances = slicesx.Without(pool.Instances, slicesx.Map(r.resolveVMs(body.Instances), urlOf))
		return nil
	})
	edit(s, pools, "addHealthCheck", func(r request, pool *compute.TargetPool, body compute.TargetPoolsAddHealthCheckRequest) *failure {
		return addChecks(r, pool, checksOf(body.HealthChecks))
	})
	edit(s, pools, "removeHealthCheck", func(r request, pool *compute.TargetPool, body compute.TargetPoolsRemoveHealthCheckRequest) *failure {
		pool.HealthChecks = slicesx.Without(pool.HealthChecks, slicesx.Map(slicesx.Map(checksOf(body.HealthChecks), r.resolve), urlOf))
		return nil
	})
}

func addToPool(r request, pool *compute.TargetPool, vms []string, most int) *failure {
	if len(vms) > most {
		return invalid("At most %d instances at a time", most)
	}
	for _, vm := range vms {
		if !strings.Contains(vm, "/zones/"+r.PathValue("region")+"-") {
			return invalid("Instance %s is not in the pool's region", vm)
		}
	}
	pool.Instances = slicesx.SortedSet(append(pool.Instances, slicesx.Map(vms, urlOf)...))
	return nil
}

func addChecks(r request, pool *compute.TargetPool, checks []string) *failure {
	if len(pool.HealthChecks)+len(checks) > 1 {
		return invalid("A target pool has at most one health check")
	}
	for _, check := range checks {
		if _, failed := refer(r, r.LegacyChecks, &check); failed != nil {
			return failed
		}
		pool.HealthChecks = append(pool.HealthChecks, check)
	}
	return nil
}

func checkTiming(interval, timeout int64) *failure {
	if timeout > interval {
		return invalid("timeoutSec must not be greater than checkIntervalSec")
	}
	return nil
}

func (s *Server) serveChecks() {
	collection[compute.HttpHealthCheck]{
		name: "httpHealthChecks", scope: global, editable: true, table: func(s *State) Table[compute.HttpHealthCheck] { return s.LegacyChecks },
		accept: func(_ request, check, _ *compute.HttpHealthCheck) *failure {
			return checkTiming(check.CheckIntervalSec, check.TimeoutSec)
		},
		user: func(s *State, url string) string {
			return s.Pools.find(func(pool *compute.TargetPool) bool { return slices.Contains(pool.HealthChecks, url) })
		},
	}.serve(s)
	collection[compute.HealthCheck]{
		name: "healthChecks", scope: global, editable: true, table: func(s *State) Table[compute.HealthCheck] { return s.Checks },
		accept: func(_ request, check, _ *compute.HealthCheck) *failure {
			if check.Type != "HTTP" || check.HttpHealthCheck == nil || check.TcpHealthCheck != nil {
				return invalid("The check's type must match its settings")
			}
			check.HttpHealthCheck.ProxyHeader = "NONE"
			return checkTiming(check.CheckIntervalSec, check.TimeoutSec)
		},
		user: func(s *State, url string) string {
			return s.BackendServices.find(func(service *compute.BackendService) bool { return slices.Contains(service.HealthChecks, url) })
		},
	}.serve(s)
}

func (s *State) ruleTo(backendService string) string {
	return s.Rules.find(func(rule *compute.ForwardingRule) bool { return rule.BackendService == backendService })
}

func (s *Server) serveBackendServices() {
	collection[compute.BackendService]{
		name: "backendServices", scope: regional, editable: true, table: func(s *State) Table[compute.BackendService] { return s.BackendServices },
		accept: acceptBackendService, user: (*State).ruleTo,
	}.serve(s)
}

func acceptBackendService(r request, service, old *compute.BackendService) *failure {
	switch {
	case old != nil && service.Fingerprint != old.Fingerprint:
		return &failure{http.StatusPreconditionFailed, "conditionNotMet", "CONDITION_NOT_MET", "Invalid fingerprint."}
	case old != nil && service.Protocol != old.Protocol && r.ruleTo(service.SelfLink) != "":
		return invalid("The protocol must match that of the forwarding rule")
	case service.LoadBalancingScheme != internal || len(service.HealthChecks) != 1:
		return invalid("Want scheme INTERNAL and one health check")
	}
	if _, failed := refer(r, r.Checks, &service.HealthChecks[0]); failed != nil {
		return failed
	}
	for _, backend := range service.Backends {
		if _, failed := refer(r, r.Groups, &backend.Group); failed != nil {
			return failed
		}
		if failed := r.balancedElsewhere(pathOf(backend.Group), r.Members[pathOf(backend.Group)]); failed != nil {
			return failed
		}
		backend.BalancingMode = "CONNECTION"
	}
	r.Serial++
	service.SessionAffinity, service.TimeoutSec = cmp.Or(service.SessionAffinity, "NONE"), cmp.Or(service.TimeoutSec, 30)
	service.Fingerprint = base64.URLEncoding.EncodeToString(fmt.Append(nil, r.Serial))
	return nil
}

func (s *State) serviceOver(group string) string {
	return s.BackendServices.find(func(service *compute.BackendService) bool {
		return slices.ContainsFunc(service.Backends, func(b *compute.Backend) bool { return pathOf(b.Group) == pathOf(group) })
	})
}

// balancedElsewhere refuses VMs that are in another load-balanced group.
func (s *State) balancedElsewhere(group string, vms []string) *failure {
	for other, members := range s.Members {
		if other == group || s.serviceOver(other) == "" {
			continue
		}
		if both := slicesx.Without(vms, slicesx.Without(vms, members)); len(both) > 0 {
			return &failure{http.StatusBadRequest, "instanceInMultipleLoadBalancedIgs", "INSTANCE_IN_MULTIPLE_LOAD_BALANCED_IGS",
				fmt.Sprintf("Instance '%s' may belong to at most one load-balanced instance group.", both[0])}
		}
	}
	return nil
}

func (s *Server) serveGroups() {
	groups := collection[compute.InstanceGroup]{
		name: "instanceGroups", scope: zonal, table: func(s *State) Table[compute.InstanceGroup] { return s.Groups },
		accept: func(request, *compute.InstanceGroup, *compute.InstanceGroup) *failure { return nil }, user: (*State).serviceOver,
	}
	groups.serve(s)
	s.handle("instanceGroups.listInstances", false, "POST "+zonal+"/instanceGroups/{name}/listInstances", func(r request) (any, *failure) {
		if _, failed := groups.get(r.State, r.parent()); failed != nil {
			return nil, failed
		}
		return paged(r, slicesx.Map(r.Members[r.parent()], func(vm string) *compute.InstanceWithNamedPorts {
			return &compute.InstanceWithNamedPorts{Instance: urlOf(vm), Status: r.Instances[vm].Status}
		}))
	})
	edit(s, groups, "addInstances", func(r request, _ *compute.InstanceGroup, body compute.InstanceGroupsAddInstancesRequest) *failure {
		return r.addToGroup(r.parent(), r.resolveVMs(body.Instances))
	})
	edit(s, groups, "removeInstances", func(r request, _ *compute.InstanceGroup, body compute.InstanceGroupsRemoveInstancesRequest) *failure {
		r.Members[r.parent()] = slicesx.Without(r.Members[r.parent()], r.resolveVMs(body.Instances))
		return nil
	})
}

func (s *State) addToGroup(group string, vms []string) *failure {
	all := slices.Concat(s.Members[group], vms)
	for _, vm := range vms {
		switch {
		case s.Instances[vm] == nil:
			return missing(vm)
		case scopeOf(vm) != scopeOf(group):
			return invalid("Instance %s is not in the group's zone", vm)
		case slices.Contains(s.Members[group], vm):
			return &failure{http.StatusBadRequest, "memberAlreadyExists", "MEMBER_ALREADY_EXISTS", vm + " is already a member"}
		case s.Instances[vm].NetworkInterfaces[0].Subnetwork != s.Instances[all[0]].NetworkInterfaces[0].Subnetwork:
			return &failure{http.StatusBadRequest, "wrongSubnetwork", "WRONG_SUBNETWORK", vm + " is in another subnetwork than the group"}
		}
	}
	if failed := s.balancedElsewhere(group, vms); failed != nil && s.serviceOver(group) != "" {
		return failed
	}
	s.Members[group] = all
	return nil
}
