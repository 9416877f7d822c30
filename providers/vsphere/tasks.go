package vsphere

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/task"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	firstTaskPoll   = 50 * time.Millisecond
	longestTaskPoll = 2 * time.Second
	// mostFailedPolls is how many in a row end the wait for a task.
	mostFailedPolls = 8
)

// call runs act again, once, if the login has expired.
func (vc *vCenter) call(ctx context.Context, act func(*vim25.Client) error) error {
	var expired *vim25.Client
	for {
		client, err := vc.session.soap(ctx, expired)
		if err == nil {
			if err = act(client); isExpired(err) && expired == nil {
				expired = client
				continue
			}
		}
		if err != nil {
			return vc.blame(err)
		}
		return nil
	}
}

// retrieve reads the objects that a property of other objects refers to.
func retrieve[T any](ctx context.Context, vc *vCenter, from []reference, path string, wanted types.PropertySpec) (found []T, err error) {
	filter := types.PropertyFilterSpec{PropSet: []types.PropertySpec{wanted}, ObjectSet: slicesx.Map(from, func(ref reference) types.ObjectSpec {
		return types.ObjectSpec{Obj: ref, Skip: new(true), SelectSet: []types.BaseSelectionSpec{&types.TraversalSpec{Type: ref.Type, Path: path}}}
	})}
	err = vc.call(ctx, func(client *vim25.Client) error {
		reply, err := property.DefaultCollector(client).RetrieveProperties(ctx, types.RetrieveProperties{SpecSet: []types.PropertyFilterSpec{filter}})
		if found = nil; err != nil {
			return err
		}
		return mo.LoadObjectContent(reply.Returnval, &found)
	})
	return found, err
}

// starter makes a call that returns a task. manager is that of first-class disks.
type starter func(rt soap.RoundTripper, manager reference) (reference, error)

func (vc *vCenter) run(ctx context.Context, start starter) error {
	started, err := vc.start(ctx, start)
	if err == nil {
		_, err = vc.follow(ctx, started)
	}
	return err
}

// start bypasses the SDK's retries, since vCenter cannot tell a repeat.
func (vc *vCenter) start(ctx context.Context, start starter) (started reference, err error) {
	refused := true // until something is sent
	err = vc.call(ctx, func(client *vim25.Client) (err error) {
		started, err = start(methodNamer{client.Client}, opt.Val(client.ServiceContent.VStorageObjectManager))
		refused = isFault(err)
		return err
	})
	if err != nil && refused {
		return started, refusal(err)
	}
	return started, err
}

// follow polls, so that it can go on in a new session. It returns the result.
func (vc *vCenter) follow(ctx context.Context, started reference) (types.AnyType, error) {
	for pause, failures := firstTaskPoll, 0; ; pause = min(2*pause, longestTaskPoll) {
		var t mo.Task
		err := vc.call(ctx, func(client *vim25.Client) error {
			return property.DefaultCollector(client).RetrieveOne(ctx, started, []string{"info"}, &t)
		})
		switch {
		case err != nil:
			failures++
		case t.Info.State == types.TaskInfoStateSuccess:
			return t.Info.Result, nil
		case t.Info.State == types.TaskInfoStateError && t.Info.Error != nil:
			return nil, refusal(vc.blame(task.Error{LocalizedMethodFault: t.Info.Error}))
		default:
			failures = 0
		}
		if failures == mostFailedPolls {
			// Flattened: a failed poll says nothing about the task.
			return nil, fmt.Errorf("the outcome of %s is unknown: %s", started.Value, err.Error())
		}
		if err := vc.wait(ctx, pause); err != nil {
			return nil, fmt.Errorf("waiting for %s: %w", started.Value, err)
		}
	}
}

// refusal says what the core should do about a write's fault.
func refusal(err error) error {
	meaning := driver.ErrRejected
	fault.In(err, func(f types.BaseMethodFault, _ string, _ []types.LocalizableMessage) (stop bool) {
		switch f.(type) {
		case types.BaseHostCommunication, types.BaseTimedout:
			meaning = errors.New("the outcome is unknown")
		case *types.ConcurrentAccess, types.BaseTaskInProgress:
			meaning = driver.ErrBusy
		case *types.NoDiskSpace, types.BaseInsufficientResourcesFault, *types.TooManyDevices:
			meaning = driver.ErrExhausted
		default:
			return false
		}
		return true
	})
	return fmt.Errorf("%w: %w", meaning, err)
}
