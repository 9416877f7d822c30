package app

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	stockconfig "k8s.io/cloud-provider/app/config"
	controllerhealthz "k8s.io/controller-manager/pkg/healthz"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/providers"
)

// leaseHealthSlack is how long past its lease a stuck leader still looks healthy.
const leaseHealthSlack = 20 * time.Second

// manager runs the controllers, and stops them in an order that never leaves
// two processes writing to the cloud.
type manager struct {
	config          *stockconfig.CompletedConfig
	cloud           *providers.Cloud
	shutdownTimeout time.Duration
	podCIDRFamilies []v1.IPFamily

	health     *controllerhealthz.MutableHealthzHandler
	leaseCheck *leaderelection.HealthzAdaptor
	// fail ends the process's work at once, with a cause.
	fail      context.CancelCauseFunc
	elections sync.WaitGroup
	leases    []resourcelock.Interface
}

func newManager(config *stockconfig.CompletedConfig, cloud *providers.Cloud, opts *options) *manager {
	config.SharedInformers = newInformers(config)
	leaseCheck := leaderelection.NewLeaderHealthzAdaptor(leaseHealthSlack)
	return &manager{
		config: config, cloud: cloud, shutdownTimeout: opts.shutdownTimeout, podCIDRFamilies: opts.podCIDRs.families,
		leaseCheck: leaseCheck, health: controllerhealthz.NewMutableHealthzHandler(leaseCheck),
	}
}

// run works until shutdown ends or something fails.
func (m *manager) run(shutdown context.Context) error {
	// Work must outlive the signal: cancelling a write leaves its outcome unknown.
	work, fail := context.WithCancelCause(context.WithoutCancel(shutdown))
	m.fail = fail
	defer fail(nil)

	if err := m.serve(work); err != nil {
		return err
	}
	if err := m.start(work); err != nil {
		return err
	}
	select {
	case <-work.Done():
		return context.Cause(work)
	case <-shutdown.Done():
	}

	klog.InfoS("Shutting down: refusing new cloud writes and waiting for running ones")
	ctx, cancel := context.WithTimeout(work, m.shutdownTimeout)
	defer cancel()
	if err := m.cloud.Drain(ctx); err != nil {
		return fmt.Errorf("cloud writes were still running, so the lease is left to expire: %w", context.Cause(ctx))
	}
	fail(errors.New("shut down"))
	m.elections.Wait()
	m.releaseLeases(context.WithoutCancel(shutdown))
	return nil
}
