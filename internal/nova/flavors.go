package nova

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// FlavorRef is a server's flavor: its ID below microversion 2.47, and from
// then on its name.
type FlavorRef struct {
	ID           string
	OriginalName string `json:"original_name"`
}

type flavor struct{ ID, Name string }

var (
	flavors    = osapi.Collection[flavor]{Path: "flavors/detail", Key: "flavors"}
	notInLabel = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
)

// flavorNames maps each FlavorRef to its instance type. Flavors are immutable.
type flavorNames struct{ sync.Map }

func (n *flavorNames) learn(f flavor) {
	instanceType := f.Name
	if !isLabel(instanceType) {
		instanceType = Label(f.ID)
	}
	n.Store(FlavorRef{ID: f.ID}, instanceType)
	n.Store(FlavorRef{OriginalName: f.Name}, instanceType)
}

func (n *flavorNames) recall(ref FlavorRef) (instanceType string, known bool) {
	if isLabel(ref.OriginalName) || ref == (FlavorRef{}) {
		return ref.OriginalName, true
	}
	if ref.ID != "" {
		ref.OriginalName = ""
	}
	value, known := n.Load(ref)
	instanceType, _ = value.(string)
	return instanceType, known
}

// InstanceTypes returns each server's flavor name, or the flavor's ID where
// the name cannot be a label.
func (c *Compute) InstanceTypes(ctx context.Context, servers []Server) ([]string, error) {
	types := make([]string, len(servers))
	list := sync.OnceValue(func() error { return c.listFlavors(ctx) })
	for i, server := range servers {
		var known bool
		if types[i], known = c.flavors.recall(server.Flavor); known {
			continue
		}
		if err := list(); err != nil {
			return nil, err
		}
		if err := c.readUnlisted(ctx, server.Flavor); err != nil {
			return nil, err
		}
		types[i], _ = c.flavors.recall(server.Flavor)
	}
	return types, nil
}

func (c *Compute) listFlavors(ctx context.Context) error {
	listed, err := flavors.List(ctx, c.client, nil)
	for _, f := range listed {
		c.flavors.learn(f)
	}
	if errors.Is(err, driver.ErrForbidden) {
		return nil
	}
	return err
}

// readUnlisted settles for what the server shows if the flavor is deleted or
// private. Any other failure is an error, because a Node's label is for ever.
func (c *Compute) readUnlisted(ctx context.Context, ref FlavorRef) error {
	if _, known := c.flavors.recall(ref); known {
		return nil
	}
	if ref.ID == "" {
		c.flavors.Store(ref, Label(ref.OriginalName))
		return nil
	}
	f, err := osapi.Get[flavor](ctx, c.client, "flavors", "flavor", ref.ID)
	if err != nil && !osapi.NotFound(err) && !errors.Is(err, driver.ErrForbidden) {
		return err
	}
	c.flavors.learn(flavor{ID: ref.ID, Name: f.Name})
	return nil
}

func isLabel(text string) bool { return text != "" && len(validation.IsValidLabelValue(text)) == 0 }

// Label turns text, such as a zone's name, into a valid label value.
func Label(text string) string {
	label := strings.Trim(notInLabel.ReplaceAllString(text, "-"), "-_.")
	return strings.TrimRight(label[:min(len(label), validation.LabelValueMaxLength)], "-_.")
}
