package app

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/cloudkeel/cloudkeel/internal/operator"
)

func newDoctorCommand(opts *options) *cobra.Command {
	i := newInspection(opts)
	return i.command(&cobra.Command{
		Use:   "doctor --cloud-provider=NAME [flags]",
		Short: "Check the config, credentials, permissions and Nodes",
		Long: "ccm doctor checks the config, the credentials, each read permission, the cluster's identity, and\n" +
			"that every Node has an instance. It writes nothing, and exits with 1 if a check fails.",
		Args: cobra.NoArgs,
	}, func(ctx context.Context, _ []string) (report, error) {
		diagnosis := i.diagnose(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case diagnosis.Count(operator.Failed) > 0:
			return diagnosis, errors.New("a check failed")
		}
		return diagnosis, nil
	})
}

func (i *inspection) diagnose(ctx context.Context) *operator.Diagnosis {
	const rest, startUp = "all else", "config and start-up"
	d := &operator.Diagnosis{}
	if err := i.complete(); err != nil {
		d.Add("flags", operator.Failed, err.Error(), "Correct the flag that the message names. ccm --help-all lists them.")
		d.Add(rest, operator.Unchecked, "It needs sound flags.", "")
		return d
	}
	d.Add("flags", operator.OK, "", "")

	err := i.open(ctx, true)
	if err != nil {
		d.Add(startUp, operator.Failed, err.Error(), "Put right the setting or the credentials that the message names. The provider's page lists them.")
	} else {
		d.Add(startUp, operator.OK, "Provider "+i.providerName()+" starts.", "")
	}
	for _, warning := range i.session.Warnings {
		d.Add("config", operator.Warning, warning, "Change the config, unless this is meant.")
	}
	if err != nil {
		d.Add(rest, operator.Unchecked, "It needs a provider that starts.", "")
		return d
	}

	if err := i.connect(ctx); err != nil {
		d.Add("cluster", operator.Failed, err.Error(), "Set --kubeconfig to a file that reaches the cluster, as a user who may list and watch Nodes and Services.")
	} else {
		d.Add("cluster", operator.OK, "Its Nodes and Services can be read.", "")
	}
	i.session.Examine(ctx, d)
	return d
}
