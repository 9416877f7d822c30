package providers

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/utils/clock"
)

// DriftMode says what is done about a load balancer that no longer matches its
// Service.
type DriftMode string

// The drift modes.
const (
	DriftRepair DriftMode = "repair"
	DriftReport DriftMode = "report"
	DriftOff    DriftMode = "off"
)

// Settings tune the core. Start from [DefaultSettings].
type Settings struct {
	// InstanceCacheAge is how long an answer about an instance is reused, or
	// longer while many Nodes are not Ready and listings are dear. 0 makes every
	// lookup a single read. No Node is deleted on a reused answer.
	InstanceCacheAge time.Duration
	// NodeDeletionGrace is how old a Node must be before "not found" counts.
	NodeDeletionGrace time.Duration
	// NodeDeletionProof requires proof that the credentials see this cluster's
	// instances before "not found" counts.
	NodeDeletionProof bool

	// LoadBalancerTimeout is the deadline of one load-balancer operation.
	LoadBalancerTimeout time.Duration
	// Drift and DriftPeriod control the timed check of load balancers.
	Drift       DriftMode
	DriftPeriod time.Duration

	// VolumeTimeout is the deadline of one volume operation.
	VolumeTimeout time.Duration

	// CloudQPS and CloudBurst limit calls to the cloud. A CloudQPS of 0 lifts
	// the limit.
	CloudQPS   float64
	CloudBurst int
	// CloudTimeout is the deadline of one call, and LongPollTimeout that of a
	// call which the cloud holds open on purpose.
	CloudTimeout    time.Duration
	LongPollTimeout time.Duration

	// ClusterCIDRs, if set, keeps routes that are not wholly inside one of
	// them from being listed or deleted.
	ClusterCIDRs []netip.Prefix
	// ReadOnly refuses every change to the cloud, in the core and in the HTTP
	// layer under the driver. It has no flag.
	ReadOnly bool
	// Clock is for tests.
	Clock clock.Clock
}

// DefaultSettings returns the settings of a provider in a stock
// k8s.io/cloud-provider main, where drift repair is off.
func DefaultSettings() Settings {
	return Settings{
		InstanceCacheAge:    30 * time.Second,
		NodeDeletionGrace:   3 * time.Minute,
		NodeDeletionProof:   true,
		LoadBalancerTimeout: 5 * time.Minute,
		Drift:               DriftOff,
		DriftPeriod:         10 * time.Minute,
		VolumeTimeout:       5 * time.Minute,
		CloudQPS:            100,
		CloudBurst:          200,
		CloudTimeout:        30 * time.Second,
		LongPollTimeout:     5 * time.Minute,
		Clock:               clock.RealClock{},
	}
}

// Option changes the settings that a Cloud is made with:
//
//	func(s *providers.Settings) { s.Drift = providers.DriftRepair }
type Option func(*Settings)

// WithSettings replaces all the settings.
func WithSettings(settings Settings) Option {
	return func(s *Settings) { *s = settings }
}

// AddFlags adds a flag for each setting, with its present value as the default.
func (s *Settings) AddFlags(fs *pflag.FlagSet) {
	fs.DurationVar(&s.InstanceCacheAge, "instance-cache-age", s.InstanceCacheAge,
		"How long an answer about an instance is reused. 0 turns the cache and listings off.")
	fs.DurationVar(&s.NodeDeletionGrace, "node-deletion-grace", s.NodeDeletionGrace,
		"How old a Node must be before it is deleted because its instance is not found.")
	fs.BoolVar(&s.NodeDeletionProof, "node-deletion-proof", s.NodeDeletionProof,
		"Delete a Node whose instance is not found only with proof that the credentials see this cluster.")
	fs.DurationVar(&s.LoadBalancerTimeout, "load-balancer-timeout", s.LoadBalancerTimeout,
		"Deadline of one load-balancer operation.")
	fs.StringVar((*string)(&s.Drift), "load-balancer-drift", string(s.Drift),
		"What to do when a load balancer no longer matches its Service: repair, report or off.")
	fs.DurationVar(&s.DriftPeriod, "load-balancer-drift-period", s.DriftPeriod,
		"Time between checks for drift.")
	fs.Float64Var(&s.CloudQPS, "cloud-api-qps", s.CloudQPS, "Cloud calls a second. 0 is no limit.")
	fs.IntVar(&s.CloudBurst, "cloud-api-burst", s.CloudBurst, "Cloud calls in a burst.")
	fs.DurationVar(&s.CloudTimeout, "cloud-api-timeout", s.CloudTimeout, "Deadline of one cloud call.")
	fs.DurationVar(&s.LongPollTimeout, "cloud-api-long-poll-timeout", s.LongPollTimeout,
		"Deadline of a cloud call that waits for an event.")
}

func (s *Settings) validate() error {
	var errs []error
	check := func(ok bool, field, flag, want string) {
		if !ok {
			errs = append(errs, fmt.Errorf("--%s (Settings.%s) must be %s", flag, field, want))
		}
	}
	check(s.InstanceCacheAge >= 0, "InstanceCacheAge", "instance-cache-age", "0 or more")
	check(s.NodeDeletionGrace >= 0, "NodeDeletionGrace", "node-deletion-grace", "0 or more")
	check(s.LoadBalancerTimeout > 0, "LoadBalancerTimeout", "load-balancer-timeout", "above 0")
	check(s.Drift == DriftRepair || s.Drift == DriftReport || s.Drift == DriftOff, "Drift", "load-balancer-drift", "repair, report or off")
	check(s.DriftPeriod > 0, "DriftPeriod", "load-balancer-drift-period", "above 0")
	check(s.VolumeTimeout > 0, "VolumeTimeout", "volume-timeout", "above 0")
	check(s.CloudQPS >= 0, "CloudQPS", "cloud-api-qps", "0 or more")
	check(s.CloudBurst > 0, "CloudBurst", "cloud-api-burst", "above 0")
	check(s.CloudTimeout > 0, "CloudTimeout", "cloud-api-timeout", "above 0")
	check(s.LongPollTimeout > 0, "LongPollTimeout", "cloud-api-long-poll-timeout", "above 0")
	if s.Clock == nil {
		errs = append(errs, errors.New("the settings have no Clock; start from DefaultSettings"))
	}
	return errors.Join(errs...)
}
