package app

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cloudkeel/cloudkeel/internal/operator"
)

func newOrphansCommand(opts *options) *cobra.Command {
	i := newInspection(opts)
	deleting := i.own.Bool("delete", false, "Delete the named orphans or, with no names, those proven to be this cluster's.")
	return i.command(&cobra.Command{
		Use:   "orphans --cloud-provider=NAME [--delete [ORPHAN...]] [flags]",
		Short: "List, or delete, load balancers that no Service owns",
		Long: "ccm orphans lists the load balancers and parts that no Service owns. It writes nothing without\n" +
			"--delete. An orphan that could be another cluster's is unproven, and is deleted only by name.",
		Args: func(_ *cobra.Command, names []string) error {
			if len(names) > 0 && !*deleting {
				return fmt.Errorf("the name %q needs --delete", names[0])
			}
			return nil
		},
	}, func(ctx context.Context, names []string) (report, error) {
		err := i.start(ctx, !*deleting)
		var orphans *operator.Orphans
		switch {
		case err != nil:
		case *deleting:
			orphans, err = i.session.DeleteOrphans(ctx, names)
		default:
			orphans, err = i.session.FindOrphans(ctx)
		}
		if orphans == nil {
			return nil, err
		}
		return orphans, err
	})
}
