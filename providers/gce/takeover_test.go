package gce

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func TestTakeover(t *testing.T) { simtest.ReplayTakeover(t, Name) }

func TestAnnotationReference(t *testing.T) {
	simtest.AnnotationReference(t, "../../docs/providers/gce.md", annotations)
}
