package vsphere

import (
	"testing"

	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
)

func TestTakeover(t *testing.T) { simtest.ReplayTakeover(t, Name) }
