package memory_test

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/memorytest"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

func TestConformance(t *testing.T) {
	drivertest.Run(t, drivertest.Suite{NewHarness: func(*testing.T) drivertest.Harness { return &memorytest.Harness{} }})
}
