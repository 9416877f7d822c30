package aws

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	providerIDScheme = Name + "://"
	instanceIDPrefix = "i-"
	fargatePrefix    = "fargate-"
)

var (
	instanceIDPattern = regexp.MustCompile(`^i-[0-9a-z]+$`)
	errFargate        = fmt.Errorf("a Fargate Node is %w", driver.ErrUnmanaged)
)

func providerID(zone, instanceID string) string {
	return providerIDScheme + "/" + zone + "/" + instanceID
}

// ParseProviderID drops the zone, which several spellings lack.
func (c *cloud) ParseProviderID(id string) (string, error) {
	instanceID, err := c.instanceID(id)
	if err != nil {
		return "", err
	}
	return providerID("", instanceID), nil
}

func (c *cloud) instanceID(id string) (string, error) {
	path, hasScheme := strings.CutPrefix(id, providerIDScheme)
	segments := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	if len(segments) == 0 || !hasScheme && strings.Contains(id, "/") {
		return "", errors.New("want aws:///<zone>/<instance ID>")
	}
	last := segments[len(segments)-1]
	if strings.HasPrefix(last, fargatePrefix) {
		return "", errFargate
	}
	if !instanceIDPattern.MatchString(last) {
		return "", errors.New("it does not end in an instance ID")
	}
	// EC2 would say "not found" about a live instance in another region.
	if region := zoneRegion.FindString(segments[0]); len(segments) > 1 && region != "" && region != c.region {
		return "", fmt.Errorf("it is in region %s, and this provider serves %s", region, c.region)
	}
	return last, nil
}

// idOf returns the instance ID in a provider ID that this package wrote.
func idOf(instance driver.Instance) string {
	return instance.ProviderID[strings.LastIndexByte(instance.ProviderID, '/')+1:]
}

// Aliases reads a name such as i-0abc.ec2.internal as an instance ID.
func (c *cloud) Aliases(ref driver.Ref) []string {
	if id, ok := instanceIDInName(ref.Name); ok {
		return []string{id}
	}
	return []string{ref.Name}
}

func instanceIDInName(name string) (string, bool) {
	id, _, _ := strings.Cut(name, ".")
	return id, strings.HasPrefix(id, instanceIDPrefix)
}
