package vsphere

import (
	"errors"
	"regexp"
	"strings"
)

const scheme = Name + "://"

var uuidForm = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// biosUUID is a VM's BIOS UUID, in lower case.
type biosUUID string

func parseUUID(text string) (biosUUID, bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	if !uuidForm.MatchString(text) {
		return "", false
	}
	return biosUUID(text), true
}

// swapped reverses the bytes of the first three groups, as some guests do.
func (u biosUUID) swapped() biosUUID {
	return u[6:8] + u[4:6] + u[2:4] + u[:2] + "-" + u[11:13] + u[9:11] + "-" + u[16:18] + u[14:16] + u[18:]
}

// canonical is the same for both byte orders.
func (u biosUUID) canonical() biosUUID { return min(u, u.swapped()) }

func (u biosUUID) providerID() string { return scheme + string(u) }

func parseProviderID(id string) (biosUUID, error) {
	uuid, ok := parseUUID(strings.TrimPrefix(id, scheme))
	if !ok {
		return "", errors.New("malformed; want " + scheme + " and the VM's BIOS UUID")
	}
	return uuid.canonical(), nil
}

func (*cloud) ParseProviderID(id string) (string, error) {
	uuid, err := parseProviderID(id)
	if err != nil {
		return "", err
	}
	return uuid.providerID(), nil
}
