package azure

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const accountField, keyField = "azurestorageaccountname", "azurestorageaccountkey"

// accountKey opens every share of an account.
type accountKey struct{ account, key string }

func keyIn(fields map[string]string) accountKey {
	return accountKey{
		account: strings.ToLower(cmp.Or(valueOf(fields, accountField), valueOf(fields, "accountname"))),
		key:     cmp.Or(valueOf(fields, keyField), valueOf(fields, "accountkey")),
	}
}

func secretNameFor(account string) string { return "azure-storage-account-" + account + "-secret" }

func readKey(ctx context.Context, client kubernetes.Interface, namespace, name string) (accountKey, error) {
	secret, err := client.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return accountKey{}, fmt.Errorf("reading the Secret %s/%s: %w", namespace, name, err)
	}
	fields := map[string]string{}
	for field, value := range secret.Data {
		fields[field] = string(value)
	}
	return keyIn(fields), nil
}

// planSecret returns the step that stores the account's key, or nil if it is
// there. A Secret that exists is never changed.
func (s shares) planSecret(ctx context.Context, spec shareSpec, id shareID) (func(context.Context, driver.Volume) error, error) {
	cluster := s.cloud.cluster.Load()
	if cluster == nil {
		return nil, fmt.Errorf("%w: there is no Kubernetes client to store the account's key with; give one, or set storeAccountKey=false", driver.ErrInvalid)
	}
	meta := metav1.ObjectMeta{Namespace: spec.secretNamespace, Name: cmp.Or(spec.secretName, secretNameFor(id.account))}
	stored := func(ctx context.Context) error {
		have, err := readKey(ctx, cluster.Client, meta.Namespace, meta.Name)
		if err == nil && have.account != id.account {
			return fmt.Errorf("the Secret %s/%s is not for the storage account %s; choose another secretName", meta.Namespace, meta.Name, id.account)
		}
		return err
	}
	if err := stored(ctx); !apierrors.IsNotFound(err) {
		return nil, err
	}
	return func(ctx context.Context, _ driver.Volume) error {
		key, err := s.listKey(ctx, id)
		if err != nil {
			return fmt.Errorf("reading the key of the storage account %s: %w", id.account, err)
		}
		secret := &v1.Secret{ObjectMeta: meta, Type: v1.SecretTypeOpaque, Data: map[string][]byte{accountField: []byte(id.account), keyField: []byte(key)}}
		switch _, err = cluster.Client.CoreV1().Secrets(meta.Namespace).Create(ctx, secret, metav1.CreateOptions{}); {
		case apierrors.IsAlreadyExists(err):
			return stored(ctx)
		case err != nil:
			return fmt.Errorf("creating the Secret %s/%s: %w", meta.Namespace, meta.Name, err)
		}
		return nil
	}, nil
}

func (s shares) listKey(ctx context.Context, id shareID) (string, error) {
	reply, err := s.cloud.accountAPI.ListKeys(ctx, id.group, id.account, nil)
	if err != nil {
		return "", explain(err)
	}
	first, found := slicesx.First(reply.Keys, func(key *armstorage.AccountKey) bool { return opt.Val(key.Value) != "" })
	if !found {
		return "", fmt.Errorf("%w: it has none yet", driver.ErrBusy)
	}
	return *first.Value, nil
}
