package inventory

import (
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// ErrBadProviderID marks a provider ID that is malformed or another cloud's.
var ErrBadProviderID = errors.New("unusable provider ID")

// Key is one way to find an instance: its canonical provider ID, or an alias.
type Key string

func idKey(canonical string) Key { return Key("id:" + canonical) }
func aliasKey(alias string) Key  { return Key("alias:" + alias) }

// RefOf returns the reference to a Node's instance.
func RefOf(node *v1.Node) driver.Ref {
	return driver.Ref{ProviderID: node.Spec.ProviderID, Name: node.Name, Node: node}
}

// Keys returns the keys by which ref finds its instance, best first. It never
// returns none.
func (inv *Inventory) Keys(ref driver.Ref) ([]Key, error) {
	if ref.ProviderID != "" {
		key, err := inv.idKey(ref.ProviderID)
		return []Key{key}, err
	}
	if ref.Name == "" {
		return nil, errors.New("neither a provider ID nor a Node name was given")
	}
	var keys []Key
	if aliaser, ok := inv.driver.(driver.Aliaser); ok {
		for _, alias := range aliaser.Aliases(ref) {
			keys = append(keys, aliasKey(alias))
		}
	}
	if len(keys) == 0 {
		keys = []Key{aliasKey(ref.Name)}
	}
	return keys, nil
}

// AliasKeys returns the keys by which a Node with no provider ID finds instance.
func AliasKeys(instance driver.Instance) []Key {
	keys := make([]Key, len(instance.Aliases))
	for i, alias := range instance.Aliases {
		keys[i] = aliasKey(alias)
	}
	return keys
}

func (inv *Inventory) idKey(providerID string) (Key, error) {
	canonical, err := inv.driver.ParseProviderID(providerID)
	switch {
	case errors.Is(err, driver.ErrUnmanaged):
		return "", err
	case err != nil:
		// The cause is flattened so that it can never pass for ErrNotFound.
		return "", fmt.Errorf("%w %q: %s", ErrBadProviderID, providerID, err.Error())
	}
	return idKey(canonical), nil
}
