package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

// quietPeriod is how long the same Event is not repeated. It is shorter than
// the hour for which the API server keeps one.
const quietPeriod = 30 * time.Minute

// Object is a Node or a Service.
type Object interface {
	runtime.Object
	metav1.Object
}

// Events tells users about their objects. Without a cluster it only logs.
type Events struct {
	recorder atomic.Pointer[record.EventRecorder]
	recent   *utilcache.Expiring
}

// NewEvents returns Events that are not connected yet.
func NewEvents(c clock.Clock) *Events {
	return &Events{recent: utilcache.NewExpiringWithClock(c)}
}

// Connect sends Events to the cluster until ctx ends.
func (e *Events) Connect(ctx context.Context, builder cloudprovider.ControllerClientBuilder, component string) (record.EventRecorder, error) {
	// Kubernetes' own roles let this account write Events, so none need be added.
	client, err := builder.Client("node-controller")
	if err != nil {
		return nil, fmt.Errorf("making a client for Events: %w", err)
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	var recorder record.EventRecorder = broadcaster.NewRecorder(scheme.Scheme, v1.EventSource{Component: component})
	e.recorder.Store(&recorder)
	return recorder, nil
}

// Warn reports something that needs a person.
func (e *Events) Warn(ctx context.Context, obj Object, reason, message string) {
	e.emit(ctx, obj, v1.EventTypeWarning, reason, message)
}

// Inform reports something worth knowing.
func (e *Events) Inform(ctx context.Context, obj Object, reason, message string) {
	e.emit(ctx, obj, v1.EventTypeNormal, reason, message)
}

func (e *Events) emit(ctx context.Context, obj Object, eventType, reason, message string) {
	key := struct {
		uid           types.UID
		name, message string
	}{obj.GetUID(), obj.GetName(), message}
	if _, repeated := e.recent.Get(key); repeated {
		return
	}
	e.recent.Set(key, nil, quietPeriod)

	klog.FromContext(ctx).Info(message, "object", klog.KObj(obj), "type", eventType, "reason", reason)
	if recorder := e.recorder.Load(); recorder != nil {
		(*recorder).Event(obj, eventType, reason, message)
	}
}
