package app

import (
	"context"
	"fmt"

	stockapp "k8s.io/cloud-provider/app"
	configv1alpha1 "k8s.io/cloud-provider/config/v1alpha1"
	"k8s.io/component-base/configz"
	"k8s.io/component-base/metrics/prometheus/slis"
	controllermanager "k8s.io/controller-manager/app"
)

// serve starts the HTTPS endpoints, on the leader and on standbys alike.
func (m *manager) serve(ctx context.Context) error {
	if m.config.SecureServing == nil {
		return nil
	}
	if err := m.publishConfig(); err != nil {
		return fmt.Errorf("publishing /configz: %w", err)
	}
	mux := controllermanager.NewBaseHandler(&m.config.ComponentConfig.Generic.Debugging, m.health)
	slis.SLIMetricsWithReset{}.Install(mux)
	handler := controllermanager.BuildHandlerChain(mux, &m.config.Authorization, &m.config.Authentication)
	_, _, err := m.config.SecureServing.Serve(handler, 0, ctx.Done())
	return err
}

func (m *manager) publishConfig() error {
	var external configv1alpha1.CloudControllerManagerConfiguration
	err := configv1alpha1.Convert_config_CloudControllerManagerConfiguration_To_v1alpha1_CloudControllerManagerConfiguration(&m.config.ComponentConfig, &external, nil)
	if err != nil {
		return err
	}
	external.SetGroupVersionKind(configv1alpha1.SchemeGroupVersion.WithKind("CloudControllerManagerConfiguration"))
	published, err := configz.New(stockapp.ConfigzName)
	if err != nil {
		return err
	}
	return published.Set(&external)
}
