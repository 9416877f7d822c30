package app

import (
	"context"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/controller-manager/pkg/leadermigration"
	"k8s.io/klog/v2"
)

const releaseTimeout = 3 * time.Second

// start runs the controllers now, or once this process is elected.
func (m *manager) start(ctx context.Context) error {
	generic := &m.config.ComponentConfig.Generic
	controllers := &controllers{manager: m}
	runAll := func(ctx context.Context) { controllers.run(ctx, func(string) bool { return true }) }
	if !generic.LeaderElection.LeaderElect {
		go runAll(ctx)
		return nil
	}

	host, err := os.Hostname()
	if err != nil {
		return err
	}
	identity := host + "_" + string(uuid.NewUUID())
	now := make(chan struct{})
	close(now)
	if !leadermigration.Enabled(generic) {
		return m.campaign(ctx, now, identity, generic.LeaderElection.ResourceLock, generic.LeaderElection.ResourceName, runAll)
	}

	// Controllers that are moving here from kube-controller-manager need a second
	// lease, which only the holder of the first may seek.
	migrator := leadermigration.NewLeaderMigrator(&generic.LeaderMigration, "cloud-controller-manager")
	runOnly := func(ctx context.Context, group leadermigration.FilterResult) {
		controllers.run(ctx, func(name string) bool { return migrator.FilterFunc(name) == group })
	}
	err = m.campaign(ctx, now, identity, generic.LeaderElection.ResourceLock, generic.LeaderElection.ResourceName, func(ctx context.Context) {
		close(migrator.MigrationReady)
		runOnly(ctx, leadermigration.ControllerNonMigrated)
	})
	if err != nil {
		return err
	}
	return m.campaign(ctx, migrator.MigrationReady, identity, generic.LeaderMigration.ResourceLock, generic.LeaderMigration.LeaderName,
		func(ctx context.Context) { runOnly(ctx, leadermigration.ControllerMigrated) })
}

// campaign seeks a lease once after is closed, and leads while it holds it.
func (m *manager) campaign(ctx context.Context, after <-chan struct{}, identity, lockType, name string, lead func(context.Context)) error {
	election := m.config.ComponentConfig.Generic.LeaderElection
	lock, err := resourcelock.NewFromKubeconfig(lockType, election.ResourceNamespace, name,
		resourcelock.ResourceLockConfig{Identity: identity, EventRecorder: m.config.EventRecorder}, m.config.Kubeconfig, election.RenewDeadline.Duration)
	if err != nil {
		return fmt.Errorf("leader election: %w", err)
	}
	// ReleaseOnCancel is off: it would also give the lease up when a renewal
	// fails, while writes are still running.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, Name: name,
		LeaseDuration: election.LeaseDuration.Duration, RenewDeadline: election.RenewDeadline.Duration, RetryPeriod: election.RetryPeriod.Duration,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: lead,
			OnStoppedLeading: func() { m.fail(fmt.Errorf("lost the lease %s", lock.Describe())) },
		},
	})
	if err != nil {
		return fmt.Errorf("leader election: %w", err)
	}
	if len(m.leases) == 0 {
		m.leaseCheck.SetLeaderElection(elector)
	}
	m.leases = append(m.leases, lock)
	m.elections.Go(func() {
		select {
		case <-after:
			elector.Run(ctx)
		case <-ctx.Done():
		}
	})
	return nil
}

// releaseLeases lets a standby take over without waiting for them to expire.
func (m *manager) releaseLeases(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	for _, lock := range m.leases {
		record, _, err := lock.Get(ctx)
		if err != nil || record.HolderIdentity != lock.Identity() {
			continue
		}
		now := metav1.Now()
		err = lock.Update(ctx, resourcelock.LeaderElectionRecord{
			LeaderTransitions: record.LeaderTransitions, LeaseDurationSeconds: 1, AcquireTime: now, RenewTime: now,
		})
		if err != nil {
			klog.ErrorS(err, "The lease is left to expire", "lease", lock.Describe())
		} else {
			klog.InfoS("Released the lease", "lease", lock.Describe())
		}
	}
}
