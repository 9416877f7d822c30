package balancer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// Annotations are those that the core reads, for every provider.
var Annotations = annotation.NewSet("cloudkeel.io/")

var allowDisruption = Annotations.Bool("allow-disruptive-changes",
	"Allows changes that the cloud's upstream manager would not make and that drop traffic, change the address or widen access.")

func optedIn(service *v1.Service) (bool, error) {
	r := Annotations.Read(service.Annotations)
	return allowDisruption.Get(r), r.Err()
}

// permitted returns the changes that the Service has agreed to.
func (b *Balancer) permitted(ctx context.Context, req driver.LoadBalancerRequest, plan driver.Plan) ([]driver.Change, error) {
	var changes []driver.Change
	for _, change := range plan.Changes {
		if req.OptedIn || change.WithoutOptIn == driver.Proceed {
			changes = append(changes, change)
			continue
		}
		message := fmt.Sprintf("Not applied: %s. To allow it, annotate the Service with %s=true.", planning.Describe(change), allowDisruption.Name())
		b.Events.Warn(ctx, req.Service, "LoadBalancerChangeWithheld", message)
		if change.WithoutOptIn == driver.Refuse {
			return nil, errors.New(message)
		}
	}
	return changes, nil
}

// announce passes on what the driver has to tell the Service's owner.
func (b *Balancer) announce(ctx context.Context, service *v1.Service, plan driver.Plan) {
	for _, warning := range plan.Warnings {
		b.Events.Warn(ctx, service, "LoadBalancerWarning", warning)
	}
	if len(plan.Unchecked) > 0 {
		b.Events.Inform(ctx, service, "LoadBalancerUnchecked", "Unchecked, because the credentials may not read them: "+
			strings.Join(plan.Unchecked, ", ")+". They are written at creation and when their annotation is seen to change.")
	}
}
