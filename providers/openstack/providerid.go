package openstack

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/nova"
)

const scheme = Name + "://"

// ParseProviderID implements driver.Driver.
func (c *cloud) ParseProviderID(providerID string) (string, error) {
	id, err := c.serverID(providerID)
	if err != nil {
		return "", err
	}
	return scheme + "/" + id, nil
}

// serverID reads [openstack://][region]/uuid.
func (c *cloud) serverID(providerID string) (string, error) {
	rest := strings.TrimPrefix(providerID, scheme)
	region, id, ok := strings.Cut(rest, "/")
	switch {
	case !ok || strings.Contains(rest, "://"):
		return "", errors.New("want " + scheme + "/<server UUID> or " + scheme + "<region>/<server UUID>")
	case region != "" && region != c.cfg.Global.Region:
		return "", fmt.Errorf("it is of region %q, but this manager serves %q", region, c.cfg.Global.Region)
	}
	return nova.ParseID(id)
}

func (c *cloud) providerID(serverID string) string {
	if c.regionalIDs {
		return scheme + c.cfg.Global.Region + "/" + serverID
	}
	return scheme + "/" + serverID
}
