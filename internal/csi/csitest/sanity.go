package csitest

import (
	"cmp"
	"path/filepath"
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// Sanity runs kubernetes-csi's suite for each variant, on a harness of its own.
// Ginkgo allows one call in a process.
func Sanity(t *testing.T, newHarness func(*testing.T) Harness, variants ...drivertest.VolumeVariant) {
	var runs []*sanity.TestContext
	for _, variant := range variants {
		dir, config := t.TempDir(), sanity.NewTestConfig()
		config.Address = Start(t, newHarness(t), variant.Driver).Endpoint
		config.TargetPath, config.StagingPath = filepath.Join(dir, "target"), filepath.Join(dir, "staging")
		config.TestVolumeParameters = variant.Parameters
		config.TestVolumeSize = cmp.Or(variant.Size, config.TestVolumeSize)
		config.IdempotentCount = 2
		ginkgo.Describe(variant.Name, func() { runs = append(runs, sanity.GinkgoTest(&config)) })
	}
	gomega.RegisterFailHandler(ginkgo.Fail)
	suite, reporter := ginkgo.GinkgoConfiguration()
	suite.RandomSeed, suite.FailOnEmpty, reporter.NoColor, reporter.SilenceSkips = 1, true, true, true
	ginkgo.RunSpecs(t, "CSI sanity", suite, reporter)
	for _, run := range runs {
		run.Finalize()
	}
}
