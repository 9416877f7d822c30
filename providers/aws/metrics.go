package aws

import (
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// These carry upstream's names, so that existing dashboards keep working.
var (
	requestDuration = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name: "cloudprovider_aws_api_request_duration_seconds", Help: "Duration of successful AWS calls.",
	}, []string{"request"})
	requestErrors = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "cloudprovider_aws_api_request_errors", Help: "Failed AWS calls.",
	}, []string{"request"})
	throttledRequests = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "cloudprovider_aws_api_throttled_requests_total", Help: "Throttled AWS calls.",
	}, []string{"operation_name"})
	errorStatuses = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "cloudprovider_aws_api_response_status_total", Help: "AWS replies with an error status.",
	}, []string{"service", "operation", "status_code"})
)

func init() {
	legacyregistry.MustRegister(requestDuration, requestErrors, throttledRequests, errorStatuses)
}

func observe(call driver.Call) {
	service, operation, _ := strings.Cut(call.Operation, "/")
	if call.Status != 0 && call.Status < http.StatusBadRequest {
		requestDuration.WithLabelValues(requestLabel(operation)).Observe(call.Duration.Seconds())
		return
	}
	requestErrors.WithLabelValues(requestLabel(operation)).Inc()
	if call.Status != 0 {
		errorStatuses.WithLabelValues(service, operation, strconv.Itoa(call.Status)).Inc()
	}
	if call.Throttled {
		throttledRequests.WithLabelValues(operation).Inc()
	}
}

// requestLabel spells DescribeRouteTables as describe_route_tables.
func requestLabel(operation string) string {
	if operation == "DescribeInstances" {
		return "describe_instance" // upstream's one irregular name
	}
	var label strings.Builder
	for i, letter := range operation {
		if i > 0 && unicode.IsUpper(letter) {
			label.WriteByte('_')
		}
		label.WriteRune(unicode.ToLower(letter))
	}
	return label.String()
}
