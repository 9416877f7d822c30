package gce

import (
	"errors"
	"strings"

	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

// annotations has a narrow prefix, since other controllers' share the domain.
var annotations = annotation.NewSet("networking.gke.io/internal-load-balancer-")

var (
	balancerType = annotations.Enum("networking.gke.io/load-balancer-type",
		"Which kind of load balancer to make. Changing it changes the address.", "Internal", "External")
	oldBalancerType = annotations.Enum("cloud.google.com/load-balancer-type",
		"An older name for the above, which wins.", "Internal", "External")
	globalAccess = annotations.Bool("allow-global-access", "Lets clients in other regions reach an internal load balancer.")
	subnetName   = annotation.Declare(annotations, "subnet", "name",
		"The subnet that an internal address comes from. Changing it changes the address.", parseName)
	shareBackend = annotations.Bool("cloud.google.com/load-balancer-backend-share",
		"Internal load balancers with this, policy Cluster, and the same protocol and affinity use one backend service.")
	oldShareBackend = annotations.Bool("alpha.cloud.google.com/load-balancer-backend-share", "An older name for the above. Either counts.")
	networkTier     = annotation.Declare(annotations, "cloud.google.com/network-tier", "`Premium`, `Standard`",
		"The tier of an external address, Premium for a new one. Changing it changes the address; removing it changes nothing.", parseTier)
	otherController = annotations.String("cloud.google.com/l4-rbs", "`enabled` leaves a new external Service to another controller.")
	sourceRanges    = annotations.List("service.beta.kubernetes.io/load-balancer-source-ranges",
		"Who may connect, if `spec.loadBalancerSourceRanges` is empty. With neither, everyone may.")
	poolAnnotation = annotations.String("networking.gke.io/target-pool",
		"Written under `--enable-l4-lb-annotations`: the name of the target pool.")
	backendAnnotation = annotations.String("networking.gke.io/backend-service",
		"Written under `--enable-l4-lb-annotations`: the name of the backend service.")
)

func parseName(text string) (string, error) {
	if !namePattern.MatchString(text) {
		return "", errors.New("want a name of lower-case letters, digits and dashes")
	}
	return text, nil
}

// parseTier minds case. Upstream fails on "standard", so reading it would give
// a Service that has carried it for years a new address.
func parseTier(text string) (string, error) {
	if text != "Premium" && text != "Standard" {
		return "", errors.New("want Premium or Standard, in just that case")
	}
	return strings.ToUpper(text), nil
}
