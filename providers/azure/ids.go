package azure

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const providerIDScheme = Name + "://"

// resourceID is the path of a resource in a group:
// /subscriptions/S/resourceGroups/G/providers/P/type/name[/type/name...].
type resourceID string

// The places of an ID's parts.
const (
	subscriptionPart = 2
	groupPart        = 4
	typePart         = 7
	namePart         = 8
)

func idOf(field *string) resourceID { return resourceID(opt.Val(field)) }

// networkID names a network resource of the cluster's subscription.
func (c Config) networkID(group, kind, name string) resourceID {
	return resourceID("/subscriptions/"+c.SubscriptionID+"/resourceGroups/"+group+"/providers/Microsoft.Network").child(kind, name)
}

func (id resourceID) part(i int) string {
	if parts := strings.Split(string(id), "/"); i < len(parts) {
		return parts[i]
	}
	return ""
}

func (id resourceID) group() string { return id.part(groupPart) }
func (id resourceID) name() string  { return string(id[strings.LastIndexByte(string(id), '/')+1:]) }
func (id resourceID) ptr() *string  { return new(string(id)) }

// key is the same for all spellings of an ID.
func (id resourceID) key() resourceID { return resourceID(strings.ToLower(string(id))) }

func (id resourceID) is(field *string) bool { return is(field, string(id)) }

func (id resourceID) child(kind, name string) resourceID { return id + resourceID("/"+kind+"/"+name) }
func (id resourceID) parent() resourceID                 { return resourceID(path.Dir(path.Dir(string(id)))) }

// inScaleSet reports whether id is an instance of a uniform scale set, or a
// part of one. The set is then part namePart, and the instance the next name.
func (id resourceID) inScaleSet() bool {
	return strings.EqualFold(id.part(typePart), "virtualMachineScaleSets")
}

// providerID is the spelling that upstream gives a new Node.
func (id resourceID) providerID() string {
	parts := strings.Split(string(id), "/")
	if len(parts) > groupPart {
		parts[groupPart] = strings.ToLower(parts[groupPart])
	}
	return providerIDScheme + strings.Join(parts, "/")
}

// A name starts with no dot, so that it can never be a step in a path.
const namePattern = `[^/\s.][^/\s]*`

var machinePattern = regexp.MustCompile(`(?i)^azure://(/subscriptions/` + namePattern + `/resourceGroups/` + namePattern + `/providers/Microsoft\.Compute)/` +
	`(?:(virtualMachines/` + namePattern + `)|(virtualMachineScaleSets/` + namePattern + `/virtualMachines/)(?:[^/\s]+_)?(\d+))$`)

// parseProviderID returns the ID of a virtual machine or scale set instance.
func parseProviderID(providerID string) (resourceID, error) {
	match := machinePattern.FindStringSubmatch(providerID)
	if match == nil {
		return "", fmt.Errorf("the provider ID %q names no Azure virtual machine, so its Node is %w", providerID, driver.ErrUnmanaged)
	}
	return resourceID(match[1] + "/" + match[2] + match[3] + match[4]), nil
}

// ParseProviderID implements driver.Driver.
func (c *cloud) ParseProviderID(providerID string) (string, error) {
	id, err := parseProviderID(providerID)
	if err != nil {
		return "", err
	}
	return id.key().providerID(), nil
}
