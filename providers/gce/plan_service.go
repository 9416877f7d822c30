package gce

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"runtime"
	"slices"
	"weak"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	legacyExternalClass = "networking.gke.io/l4-regional-external-legacy"
	legacyInternalClass = "networking.gke.io/l4-regional-internal-legacy"

	fieldManager = "gce-cloud-controller"
)

var (
	// finalizers go on before the first cloud write, and off after the last delete.
	finalizers = map[kind]string{external: "gke.networking.io/l4-netlb-v1", internal: "gke.networking.io/l4-ilb-v1"}

	othersFinalizers = map[kind][]string{
		external: {"gke.networking.io/l4-netlb-v2", "gke.networking.io/l4-netlb-v3"},
		internal: {"gke.networking.io/l4-ilb-v2"},
	}
	writtenAnnotations = map[kind]string{external: poolAnnotation.Name(), internal: backendAnnotation.Name()}
)

// checkClass lets a Service of a legacy class through only to be deleted, so
// that what upstream made for it does not leak.
func (p *planner) checkClass() error {
	service := p.req.Service
	switch class := service.Spec.LoadBalancerClass; {
	case class == nil:
		return nil
	case *class != legacyExternalClass && *class != legacyInternalClass:
		return driver.ErrUnmanaged
	case p.req.Intent != driver.IntentDelete:
		return errors.New(noLegacyClasses)
	case service.DeletionTimestamp == nil:
		return driver.ErrUnmanaged
	}
	return nil
}

// anotherControllers reports whether one of GKE's controllers has the Service.
func (p *planner) anotherControllers() bool {
	switch {
	case p.hasFinalizer(finalizers[external], finalizers[internal]):
		return false
	case p.rule != nil && p.ruleKind() == external && p.rule.BackendService != "":
		return true
	case p.spec.kind == internal:
		return p.rule == nil && (p.hasFinalizer(othersFinalizers[internal]...) || p.cfg.has(leaveNewInternalServices))
	}
	return p.hasFinalizer(othersFinalizers[external]...) || p.req.Service.Annotations[otherController.Name()] == "enabled"
}

// service returns the request's Service with the patches made for that very
// object. A later plan of one operation must see them, and upstream's roles do
// not let this client read Services.
func (p *planner) service() *v1.Service {
	if patched, ok := p.patched.Load(weak.Make(p.req.Service)); ok {
		return patched.(*v1.Service)
	}
	return p.req.Service
}

// notePatch keeps the patched Service for as long as anyone holds the original.
func (c *cloud) notePatch(original, patched *v1.Service) {
	key := weak.Make(original)
	if _, known := c.patched.Swap(key, patched); !known {
		runtime.AddCleanup(original, func(key weak.Pointer[v1.Service]) { c.patched.Delete(key) }, key)
	}
}

func (p *planner) hasFinalizer(names ...string) bool {
	return slices.ContainsFunc(p.service().Finalizers, func(have string) bool { return slices.Contains(names, have) })
}

// servicePatch is a strategic merge patch, which leaves others' entries alone.
type servicePatch struct {
	Metadata metadataPatch `json:"metadata"`
	Status   statusPatch   `json:"status,omitzero"`
}

type metadataPatch struct {
	// UID makes the patch fail on a new Service of the same name.
	UID              types.UID          `json:"uid"`
	AddFinalizers    []string           `json:"finalizers,omitempty"`
	RemoveFinalizers []string           `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
	Annotations      map[string]*string `json:"annotations,omitempty"` // nil removes one
}

type statusPatch struct {
	Conditions []metav1.Condition `json:"conditions"`
}

func (p *planner) planPatch(detail string, patch servicePatch) {
	service := p.req.Service
	patch.Metadata.UID = service.UID
	p.plan.Add(update(serviceResource, p.names.service, detail, func(ctx context.Context) error {
		body, err := json.Marshal(patch)
		if err != nil {
			return err
		}
		patched, err := p.kube.Client.CoreV1().Services(service.Namespace).Patch(ctx, service.Name,
			types.StrategicMergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager}, "status")
		// A Service that is gone, or is now another, has nothing of ours on it.
		if p.req.Intent == driver.IntentDelete && (apierrors.IsNotFound(err) || isOtherUID(err)) {
			patched, err = &v1.Service{}, nil
		}
		if err == nil {
			p.notePatch(service, patched)
		}
		return err
	}))
}

func isOtherUID(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Details != nil &&
		slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field == "metadata.uid" })
}

func (p *planner) planFinalizer() {
	if finalizer := finalizers[p.spec.kind]; !p.hasFinalizer(finalizer) {
		p.planPatch("add finalizer "+finalizer, servicePatch{Metadata: metadataPatch{AddFinalizers: []string{finalizer}}})
	}
}

// planAnnotation names the target pool or backend service on the Service.
func (p *planner) planAnnotation(name string) {
	if key := writtenAnnotations[p.spec.kind]; p.cfg.AnnotateServices && p.service().Annotations[key] != name {
		p.planPatch("annotate with "+key, servicePatch{Metadata: metadataPatch{Annotations: map[string]*string{key: &name}}})
	}
}

// planUnmarking takes the finalizers and annotations of the kinds off the Service.
func (p *planner) planUnmarking(kinds ...kind) {
	patch := metadataPatch{RemoveFinalizers: slicesx.Map(kinds, func(k kind) string { return finalizers[k] }), Annotations: map[string]*string{}}
	for _, k := range kinds {
		patch.Annotations[writtenAnnotations[k]] = nil
	}
	maps.DeleteFunc(patch.Annotations, func(key string, _ *string) bool { return p.service().Annotations[key] == "" })
	p.planPatch("remove our finalizer", servicePatch{Metadata: patch})
}

// planPortsCondition keeps the condition that Kubernetes defines for ports
// that cannot be served. A Service that never had the fault gets none.
func (p *planner) planPortsCondition(faulty bool) {
	if meta.IsStatusConditionTrue(p.service().Status.Conditions, v1.LoadBalancerPortsError) == faulty {
		return
	}
	condition := metav1.Condition{
		Type: v1.LoadBalancerPortsError, Status: metav1.ConditionFalse, LastTransitionTime: metav1.Now(), Reason: "PortsSupported",
	}
	if faulty {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionTrue, v1.LoadBalancerPortsErrorReason, errMixedProtocols.Error()
	}
	p.planPatch("set condition "+condition.Type, servicePatch{Status: statusPatch{Conditions: []metav1.Condition{condition}}})
}

// refuse returns what is wrong with the Service, once its status says so.
func (p *planner) refuse() error {
	if errors.Is(p.spec.err, errMixedProtocols) {
		p.planPortsCondition(true)
	}
	if len(p.plan.Changes) == 0 {
		return p.spec.err
	}
	p.plan.Changes[0].Replan = true
	return nil
}
