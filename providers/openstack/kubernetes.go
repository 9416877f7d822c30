package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// kubernetes is the driver's view of the cluster.
type kubernetes struct {
	driver.Cluster
	mark atomic.Pointer[string]
}

// Initialize implements driver.Initializer.
func (c *cloud) Initialize(_ context.Context, cluster driver.Cluster) {
	c.kubernetes.Store(&kubernetes{Cluster: cluster})
}

func (c *cloud) nodes() ([]*v1.Node, error) {
	k := c.kubernetes.Load()
	if k == nil {
		return nil, errors.New("the provider is not connected to Kubernetes")
	}
	return k.Nodes.List(labels.Everything())
}

// clusterMark returns the tag that tells this cluster's load balancers from
// those of another with the same name. It is empty if the UID of kube-system,
// which lasts as long as the cluster, cannot be had.
func (k *kubernetes) clusterMark(ctx context.Context) (string, error) {
	if k == nil {
		return "", nil
	}
	if mark := k.mark.Load(); mark != nil {
		return *mark, nil
	}
	namespace, err := k.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("reading the cluster's identity: %w", err)
	}
	mark := markPrefix + string(namespace.UID)
	k.mark.Store(&mark)
	return mark, nil
}

// annotationsNow returns a Service's annotations as the API server has them. It
// lists, since upstream's role allows that and not get.
func (k *kubernetes) annotationsNow(ctx context.Context, service *v1.Service) (map[string]string, error) {
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", service.Name).String()}
	list, err := k.Client.CoreV1().Services(service.Namespace).List(ctx, byName)
	if apierrors.IsForbidden(err) {
		return nil, nil // then they cannot have been written either
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Service: %w", err)
	}
	current, _ := slicesx.First(list.Items, func(s v1.Service) bool { return s.UID == service.UID })
	return current.Annotations, nil
}

// annotate sets a Service's annotations, and removes those that are nil.
func (k *kubernetes) annotate(ctx context.Context, service *v1.Service, annotations map[string]*string) error {
	var patch struct {
		Metadata struct {
			// UID makes the patch fail on a newer Service of the same name.
			UID         types.UID          `json:"uid,omitempty"`
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.UID, patch.Metadata.Annotations = service.UID, annotations
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = k.Client.CoreV1().Services(service.Namespace).Patch(ctx, service.Name, types.MergePatchType, body, metav1.PatchOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w: %w", driver.ErrForbidden, err)
	}
	return err
}
