package rackspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v2/tokens"
)

// computeService must be chosen by name: the retired first generation of Cloud
// Servers has the same type.
const computeService = "cloudServersOpenStack"

// credentials builds an Identity v2 request, which the SDK cannot do for an
// API key.
type credentials Global

func (credentials) CanReauth() bool { return false } // osapi.Connect does, from the file

func (c credentials) ToTokenV2CreateMap() (map[string]any, error) {
	type user struct {
		Username string `json:"username"`
		APIKey   string `json:"apiKey,omitempty"`
		Password string `json:"password,omitempty"`
	}
	var auth struct {
		APIKey     *user  `json:"RAX-KSKEY:apiKeyCredentials,omitempty"`
		Password   *user  `json:"passwordCredentials,omitempty"`
		TenantID   string `json:"tenantId,omitempty"`
		TenantName string `json:"tenantName,omitempty"`
	}
	if c.APIKey != "" {
		auth.APIKey = &user{Username: c.Username, APIKey: c.APIKey}
	} else {
		auth.Password = &user{Username: c.Username, Password: c.Password}
	}
	if auth.TenantID = c.TenantID; c.TenantID == "" {
		auth.TenantName = c.TenantName
	}
	return gophercloud.BuildRequestBody(auth, "auth")
}

func login(ctx context.Context, g Global, client http.Client) (*gophercloud.ProviderClient, string, error) {
	session, err := openstack.NewClient(cmp.Or(g.AuthURL, defaultAuthURL))
	if err != nil {
		return nil, "", err
	}
	session.HTTPClient = client
	if err := openstack.AuthenticateV2(ctx, session, credentials(g), gophercloud.EndpointOpts{}); err != nil {
		return nil, "", err
	}
	// The SDK's ExtractToken cannot read an expiry that has a time zone.
	var reply struct {
		Access struct {
			Token struct{ Tenant struct{ ID string } }
		}
	}
	result, _ := session.GetAuthResult().(tokens.CreateResult)
	err = result.ExtractInto(&reply)
	return session, reply.Access.Token.Tenant.ID, err
}

func computeClient(session *gophercloud.ProviderClient, region string) (*gophercloud.ServiceClient, error) {
	client, err := openstack.NewComputeV2(session, gophercloud.EndpointOpts{Name: computeService, Region: strings.ToUpper(region)})
	if errors.As(err, new(*gophercloud.ErrEndpointNotFound)) {
		return nil, fmt.Errorf("the account's catalog has no %s in region %s; check Global.region, or use the openstack provider for OpenStack Flex",
			computeService, region)
	}
	return client, err
}

// storageClient returns nil if the account has no Cloud Block Storage there.
func storageClient(session *gophercloud.ProviderClient, region string) *gophercloud.ServiceClient {
	client, err := openstack.NewBlockStorageV1(session, gophercloud.EndpointOpts{Name: "cloudBlockStorage", Region: strings.ToUpper(region)})
	if err != nil {
		return nil
	}
	return client
}
