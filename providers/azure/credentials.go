package azure

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"software.sslmate.com/src/go-pkcs12"
)

var errNoCredential = errors.New("no credential; set aadClientSecret, aadClientCertPath, " +
	"useManagedIdentityExtension or useFederatedWorkloadIdentityExtension")

// newCredential takes the first kind that is configured, and never tries a
// second: that could be another identity, with another view of the cloud.
func newCredential(cfg Config, where endpoints) (azcore.TokenCredential, error) {
	var (
		tenant    = cmp.Or(os.Getenv("AZURE_TENANT_ID"), cfg.TenantID)
		client    = cmp.Or(os.Getenv("AZURE_CLIENT_ID"), cfg.AADClientID)
		secret    = cmp.Or(os.Getenv("AZURE_CLIENT_SECRET"), cfg.AADClientSecret)
		tokenFile = os.Getenv("AZURE_FEDERATED_TOKEN_FILE")
		federated = tokenFile != "" || cfg.UseFederatedWorkloadIdentityExtension
		options   = azcore.ClientOptions{Cloud: where.Configuration}
	)
	switch {
	case !federated && cfg.UseManagedIdentityExtension:
		return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{
			ClientOptions: options, ID: managedIdentity(cfg.UserAssignedIdentityID),
		})
	case !federated && secret == "" && cfg.AADClientCertPath == "":
		if cfg.UseInstanceMetadata {
			return noCredential{}, nil
		}
		return nil, errNoCredential
	case tenant == "" || client == "":
		return nil, errors.New("logging in needs tenantId and aadClientId, or AZURE_TENANT_ID and AZURE_CLIENT_ID")
	case federated:
		if tokenFile = cmp.Or(tokenFile, cfg.AADFederatedTokenFile); tokenFile == "" {
			return nil, errors.New("workload identity needs aadFederatedTokenFile or AZURE_FEDERATED_TOKEN_FILE")
		}
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, DisableInstanceDiscovery: where.custom, TenantID: tenant, ClientID: client, TokenFilePath: tokenFile,
		})
	case secret != "":
		return azidentity.NewClientSecretCredential(tenant, client, secret, &azidentity.ClientSecretCredentialOptions{
			ClientOptions: options, DisableInstanceDiscovery: where.custom,
		})
	}
	chain, key, err := readCertificate(cfg.AADClientCertPath, cfg.AADClientCertPassword)
	if err != nil {
		return nil, fmt.Errorf("aadClientCertPath: %w", err)
	}
	return azidentity.NewClientCertificateCredential(tenant, client, chain, key, &azidentity.ClientCertificateCredentialOptions{
		ClientOptions: options, DisableInstanceDiscovery: where.custom, SendCertificateChain: true,
	})
}

func managedIdentity(id string) azidentity.ManagedIDKind {
	switch {
	case id == "":
		return nil // the system-assigned one
	case strings.Contains(strings.ToLower(id), "/subscriptions/"):
		return azidentity.ResourceID(id)
	}
	return azidentity.ClientID(id)
}

func readCertificate(name, password string) ([]*x509.Certificate, crypto.PrivateKey, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, nil, err
	}
	if block, _ := pem.Decode(data); block != nil {
		return azidentity.ParseCertificates(data, nil)
	}
	// The SDK's own reader rejects what OpenSSL 3 writes by default.
	key, leaf, issuers, err := pkcs12.DecodeChain(data, password)
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return nil, nil, fmt.Errorf("aadClientCertPassword does not open %s", name)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s is neither PEM nor PKCS#12: %w", name, err)
	}
	return append([]*x509.Certificate{leaf}, issuers...), key, nil
}

// noCredential leaves the metadata service as the only source of answers.
type noCredential struct{}

func (noCredential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{}, errNoCredential
}
