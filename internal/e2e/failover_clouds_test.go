//go:build faults

package e2e

import "testing"

func TestFaultsInMidCreate(t *testing.T) {
	for cloud := range creates {
		t.Run(cloud, func(t *testing.T) {
			t.Parallel()
			interruptCreates(t, cloud)
		})
	}
}
