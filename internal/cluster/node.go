package cluster

import (
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

// Ready reports whether the Node's kubelet is known to be well.
func Ready(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
	})
}

// Uninitialized reports whether the Node still waits for its cloud metadata.
func Uninitialized(node *v1.Node) bool {
	return tainted(node, cloudproviderapi.TaintExternalCloudProvider)
}

// Balanceable reports whether the Service controller would offer the Node as a
// backend. Drift repair must agree with it, or the two would undo each other.
func Balanceable(node *v1.Node) bool {
	if value, labelled := node.Labels[v1.LabelNodeExcludeBalancers]; labelled {
		if excluded, err := strconv.ParseBool(value); excluded || err != nil {
			return false
		}
	}
	return node.DeletionTimestamp == nil && !tainted(node, "ToBeDeletedByClusterAutoscaler")
}

func tainted(node *v1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
}
