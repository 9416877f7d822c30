package azure

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	nodehelpers "k8s.io/cloud-provider/node/helpers"
	"k8s.io/klog/v2"

	nodestate "github.com/cloudkeel/cloudkeel/internal/cluster"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const taintPeriod = 10 * time.Second

// clearOutOfService lifts the taint that upstream puts on a shut-down Node,
// once the Node is Ready again: after a takeover nobody else would. Upstream's
// taint has no value, unlike the one that operators are told to set.
func clearOutOfService(ctx context.Context, cluster driver.Cluster) {
	taint := v1.Taint{Key: v1.TaintNodeOutOfService, Effect: v1.TaintEffectNoExecute}
	upstreams := func(t v1.Taint) bool { return t.MatchTaint(&taint) && t.Value == "" }
	nodes, _ := cluster.Nodes.List(labels.Everything()) // it fails only until the cache has synced
	for _, node := range nodes {
		if nodestate.Ready(node) && slices.ContainsFunc(node.Spec.Taints, upstreams) {
			if err := nodehelpers.RemoveTaintOffNode(cluster.Client, node.Name, node, &taint); err != nil {
				klog.FromContext(ctx).Error(err, "Lifting the out-of-service taint failed", "node", node.Name)
			}
		}
	}
}
