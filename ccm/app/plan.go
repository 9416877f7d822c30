package app

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

// errChanges is no failure. Main turns it into exit status 2.
var errChanges = errors.New("the plan has changes")

func newPlanCommand(opts *options) *cobra.Command {
	i := newInspection(opts)
	return i.command(&cobra.Command{
		Use:   "plan --cloud-provider=NAME [flags]",
		Short: "Show what running the manager would change",
		Long: "ccm plan shows what the manager would change for each Service, route and Node. It writes nothing.\n" +
			"It exits with 0 for no change, 2 for changes and 1 for an error.",
		Args: cobra.NoArgs,
	}, func(ctx context.Context, _ []string) (report, error) {
		if err := i.start(ctx, true); err != nil {
			return nil, err
		}
		switch plan, err := i.session.Plan(ctx); {
		case err != nil:
			return nil, err
		case plan.Summary.Errors > 0:
			return plan, errors.New("the plan has errors")
		case plan.Summary.Changes > 0:
			return plan, errChanges
		default:
			return plan, nil
		}
	})
}
