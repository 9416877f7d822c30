package gce

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// The cluster's ID is in a ConfigMap that the GCE ingress controller shares.
const (
	clusterIDMap  = "ingress-uid"
	uidKey        = "uid"
	providerKey   = "provider-uid"
	clusterIDSize = 8
)

// readClusterID reads the ConfigMap now. If there is none, it returns the ID
// that this process last saw, if any.
func (c *cloud) readClusterID(ctx context.Context, client typedcorev1.CoreV1Interface) (id string, stored bool, err error) {
	configMap, err := client.ConfigMaps(metav1.NamespaceSystem).Get(ctx, clusterIDMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return *cmp.Or(c.lastClusterID.Load(), new("")), false, nil
	}
	if err != nil {
		return "", false, fmt.Errorf("reading the cluster ID: %w", err)
	}
	id, stored = configMap.Data[providerKey]
	if !stored {
		id, stored = configMap.Data[uidKey]
	}
	if !stored {
		return "", false, fmt.Errorf("the ConfigMap %s/%s has no key %s, which must hold the cluster ID", metav1.NamespaceSystem, clusterIDMap, uidKey)
	}
	c.lastClusterID.Store(&id)
	return id, true, nil
}

// storeClusterID stores id, or a new one if that is empty. It never overwrites.
func storeClusterID(ctx context.Context, client typedcorev1.CoreV1Interface, id string) error {
	if id == "" {
		random := make([]byte, clusterIDSize)
		rand.Read(random)
		id = hex.EncodeToString(random)
	}
	_, err := client.ConfigMaps(metav1.NamespaceSystem).Create(ctx, &v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: clusterIDMap}, Data: map[string]string{uidKey: id, providerKey: id},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
