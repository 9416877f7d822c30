// Package acme is a whole provider, with Nodes and load balancers, for an
// imaginary cloud that has a JSON API.
package acme

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const scheme = "acme://"

func init() {
	providers.Register(providers.Provider{Name: "acme", Prototype: (*cloud)(nil), Open: open})
}

type cloud struct {
	endpoint string
	client   *http.Client
}

func open(ctx context.Context, file config.File, env driver.Env) (driver.Driver, error) {
	var cfg struct{ Endpoint string }
	warnings, err := file.DecodeYAML(&cfg)
	providers.LogWarnings(ctx, warnings)
	if err == nil && cfg.Endpoint == "" {
		err = errors.New("the cloud config needs an endpoint")
	}
	// The core's transport brings rate limits, timeouts, retries and metrics.
	return &cloud{cfg.Endpoint, &http.Client{Transport: env.Transport(driver.API{Retries: 2})}}, err
}

// call stands in for an SDK. It sends document and reads the reply into it.
func (c *cloud) call(ctx context.Context, method, kind, name string, document any) (found bool, err error) {
	var body bytes.Buffer
	if method == http.MethodPut {
		if err := json.NewEncoder(&body).Encode(document); err != nil {
			return false, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.endpoint+"/"+kind+"/"+url.PathEscape(name), &body)
	if err != nil {
		return false, err
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusOK:
		return true, json.NewDecoder(resp.Body).Decode(document)
	case resp.StatusCode == http.StatusNotFound && method != http.MethodPut:
		return false, nil
	}
	return false, fmt.Errorf("%s %s/%s: %s", method, kind, name, resp.Status)
}

type server struct {
	IP, Zone string
	Stopped  bool
}

func (*cloud) ParseProviderID(id string) (string, error) {
	if name, ours := strings.CutPrefix(id, scheme); !ours || name == "" || strings.Contains(name, "/") {
		return "", errors.New("want acme://<name>")
	}
	return id, nil
}

func (c *cloud) Instance(ctx context.Context, ref driver.Ref) (driver.Instance, error) {
	name := ref.Name
	if ref.ProviderID != "" {
		name = strings.TrimPrefix(ref.ProviderID, scheme)
	}
	var s server
	if found, err := c.call(ctx, http.MethodGet, "servers", name, &s); err != nil {
		return driver.Instance{}, err
	} else if !found {
		return driver.Instance{}, driver.ErrNotFound // only when the cloud said so: it can delete a Node
	}
	instance := driver.Instance{
		ProviderID: scheme + name, NodeName: name, State: driver.Running, Zone: s.Zone,
		Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: s.IP}},
	}
	if s.Stopped {
		instance.State = driver.Stopped
	}
	return instance, nil
}
