package openstack

import (
	"cmp"
	"context"
	"net/http"

	"github.com/cloudkeel/cloudkeel/internal/nova"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	configDrive        = "configDrive"
	metadataService    = "metadataService"
	defaultMetadataURL = "http://169.254.169.254"
)

func (m Metadata) searchOrder() []string {
	return words(cmp.Or(m.SearchOrder, configDrive+","+metadataService))
}

func localServer(m Metadata, env driver.Env) *nova.Local {
	direct := driver.API{Base: &http.Transport{DisableKeepAlives: true}, Operation: func(*http.Request) string { return "GET metadata" }}
	sources := map[string]nova.Source{
		configDrive:     nova.ConfigDrive(m.ConfigDrive),
		metadataService: nova.MetadataService(cmp.Or(m.URL, defaultMetadataURL), &http.Client{Transport: env.Transport(direct), Timeout: m.timeout()}),
	}
	var local nova.Local
	for _, name := range m.searchOrder() {
		local.Sources = append(local.Sources, sources[name])
	}
	return &local
}

// LocalInstance implements driver.LocalIdentifier.
func (c *cloud) LocalInstance(ctx context.Context) (driver.Instance, error) {
	identity, err := c.local.Identity(ctx)
	if err != nil {
		return driver.Instance{}, err
	}
	return driver.Instance{
		ProviderID: c.providerID(identity.UUID), NodeName: identity.Name, Zone: nova.Label(identity.Zone), Region: c.cfg.Global.Region,
	}, nil
}
