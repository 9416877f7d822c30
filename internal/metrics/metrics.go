// Package metrics declares the core's metrics, in the registry that every
// cloud-controller-manager serves.
package metrics

import (
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

// The first label of every metric is the provider's name.
var (
	CloudRequests = counter("cloud_requests_total",
		"Requests sent to the cloud.", "operation", "result")
	CloudRequestDuration = histogram("cloud_request_duration_seconds",
		"Time from sending a request to the start of its reply.", "operation")
	InstanceLookups = counter("instance_lookups_total",
		"Instance lookups, by where the answer came from.", "source")
	HeldDeletions = counter("node_deletions_held_total",
		"Times that a Node was kept although its instance was not found.", "reason")
	LoadBalancerChanges = counter("load_balancer_changes_total",
		"Changes made to load balancers.", "verb", "result")
	DriftChecks = counter("load_balancer_drift_checks_total",
		"Load balancers compared with their Service on the timer.", "result")
)

func counter(name, help string, labels ...string) *metrics.CounterVec {
	vec := metrics.NewCounterVec(&metrics.CounterOpts{Namespace: "cloudkeel", Name: name, Help: help},
		append([]string{"provider"}, labels...))
	legacyregistry.MustRegister(vec)
	return vec
}

func histogram(name, help string, labels ...string) *metrics.HistogramVec {
	vec := metrics.NewHistogramVec(&metrics.HistogramOpts{
		Namespace: "cloudkeel", Name: name, Help: help, Buckets: metrics.ExponentialBuckets(0.01, 3, 9),
	}, append([]string{"provider"}, labels...))
	legacyregistry.MustRegister(vec)
	return vec
}
