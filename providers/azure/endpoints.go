package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"

	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	stackCloud         = "AzureStackCloud"
	environmentFileVar = "AZURE_ENVIRONMENT_FILEPATH"
)

// knownClouds are by lower-case name.
var knownClouds = map[string]azcloud.Configuration{
	"":                       azcloud.AzurePublic,
	"azurecloud":             azcloud.AzurePublic,
	"azurepubliccloud":       azcloud.AzurePublic,
	"azurechinacloud":        azcloud.AzureChina,
	"azureusgovernment":      azcloud.AzureGovernment,
	"azureusgovernmentcloud": azcloud.AzureGovernment,
}

// endpoints says where Resource Manager and the token authority are.
type endpoints struct {
	azcloud.Configuration
	// custom is set for an authority that Microsoft's would not vouch for.
	custom    bool
	plainHTTP bool
}

// findEndpoints never falls back on the public cloud, where credentials that
// are meant for another must not go.
func findEndpoints(ctx context.Context, cfg Config, env driver.Env) (endpoints, error) {
	known, isKnown := knownClouds[strings.ToLower(cfg.Cloud)]
	switch file := os.Getenv(environmentFileVar); {
	case file != "" && strings.EqualFold(cfg.Cloud, stackCloud):
		found, err := readEndpoints(file)
		if err != nil {
			return found, fmt.Errorf("reading %s, which %s names: %w", file, environmentFileVar, err)
		}
		return found, nil
	case cfg.ResourceManagerEndpoint != "":
		found, err := discoverEndpoints(ctx, cfg, env)
		if err != nil {
			return found, fmt.Errorf("asking resourceManagerEndpoint for the cloud's endpoints: %w", err)
		}
		return found, nil
	case isKnown:
		return endpoints{Configuration: known}, nil
	}
	return endpoints{}, fmt.Errorf("the cloud %s needs resourceManagerEndpoint or %s", cfg.Cloud, environmentFileVar)
}

func readEndpoints(name string) (endpoints, error) {
	file, err := config.Load(name)
	if err != nil {
		return endpoints{}, err
	}
	var listed struct{ ResourceManagerEndpoint, TokenAudience, ActiveDirectoryEndpoint string }
	if _, err := file.DecodeJSON(&listed); err != nil { // it lists many services that are not used here
		return endpoints{}, err
	}
	return customEndpoints(listed.ResourceManagerEndpoint, listed.TokenAudience, listed.ActiveDirectoryEndpoint)
}

func discoverEndpoints(ctx context.Context, cfg Config, env driver.Env) (endpoints, error) {
	var clouds []struct {
		Name, ResourceManager string
		Authentication        struct {
			LoginEndpoint string
			Audiences     []string
		}
	}
	transport := env.Transport(driver.API{Retries: defaultRetries, Operation: func(*http.Request) string { return "GET endpoints" }})
	address := strings.TrimSuffix(cfg.ResourceManagerEndpoint, "/") + "/metadata/endpoints?api-version=2019-05-01"
	if err := getJSON(ctx, transport, address, nil, &clouds); err != nil {
		return endpoints{}, err
	}
	var names []string
	for _, listed := range clouds {
		if cfg.Cloud != "" && !sameCloud(cfg.Cloud, listed.Name) {
			names = append(names, listed.Name)
			continue
		}
		audience := cmp.Or(listed.Authentication.Audiences...)
		return customEndpoints(cmp.Or(listed.ResourceManager, cfg.ResourceManagerEndpoint), audience, listed.Authentication.LoginEndpoint)
	}
	return endpoints{}, fmt.Errorf("it lists no cloud named %q; set cloud to one of %q", cfg.Cloud, names)
}

// sameCloud knows that a cloud can have two names.
func sameCloud(a, b string) bool {
	authority := knownClouds[strings.ToLower(a)].ActiveDirectoryAuthorityHost
	return strings.EqualFold(a, b) || b != "" && authority != "" && authority == knownClouds[strings.ToLower(b)].ActiveDirectoryAuthorityHost
}

func customEndpoints(resourceManager, audience, authority string) (endpoints, error) {
	if !safeForTokens(resourceManager) || audience == "" || authority == "" {
		return endpoints{}, errors.New("want an https Resource Manager endpoint, a token audience and a login endpoint")
	}
	return endpoints{
		Configuration: azcloud.Configuration{
			ActiveDirectoryAuthorityHost: authority,
			Services:                     map[azcloud.ServiceName]azcloud.ServiceConfiguration{azcloud.ResourceManager: {Endpoint: resourceManager, Audience: audience}},
		},
		custom:    true,
		plainHTTP: !strings.HasPrefix(strings.ToLower(resourceManager), "https:"),
	}, nil
}

// safeForTokens allows plain HTTP only where it stays on the machine.
func safeForTokens(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	return u.Scheme == "https" || u.Scheme == "http" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

// getJSON reads from one of the endpoints that take no token.
func getJSON(ctx context.Context, transport http.RoundTripper, address string, header http.Header, into any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	maps.Copy(req.Header, header)
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", req.URL.Path, resp.Status)
	}
	return json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(into)
}
