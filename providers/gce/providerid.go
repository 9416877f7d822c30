package gce

import (
	"errors"
	"fmt"
	"strings"
)

const scheme = Name + "://"

// ParseProviderID implements driver.Driver.
func (c *cloud) ParseProviderID(id string) (string, error) {
	vm, err := c.locate(id)
	if err != nil {
		return "", err
	}
	return providerID(vm), nil
}

// locate returns the VM that a provider ID names, if we may look there.
func (c *cloud) locate(id string) (link, error) {
	vm, err := parseProviderID(id)
	switch {
	case err != nil:
		return "", err
	case vm.project() == c.cfg.ProjectID: // which may be a number
		return zonalLink(c.project, vm.zone(), "instances", vm.name()), nil
	case vm.project() != c.project && !c.cfg.MultiProject:
		return "", fmt.Errorf("it is in project %s, not %s; to allow that, set --enable-multi-project", vm.project(), c.project)
	}
	return vm, nil
}

func parseProviderID(id string) (link, error) {
	rest, ours := strings.CutPrefix(id, scheme)
	parts := strings.Split(rest, "/")
	if !ours || len(parts) != 3 || !projectPattern.MatchString(parts[0]) || !zonePattern.MatchString(parts[1]) || !namePattern.MatchString(vmName(parts[2])) {
		return "", errors.New("want " + scheme + "<project>/<zone>/<instance name>")
	}
	return zonalLink(parts[0], parts[1], "instances", vmName(parts[2])), nil
}

func providerID(vm link) string {
	return scheme + vm.project() + "/" + vm.zone() + "/" + vm.name()
}

// vmName returns the name of the VM behind a host name.
func vmName(nodeName string) string {
	name, _, _ := strings.Cut(nodeName, ".")
	return name
}
