package aws

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/cloudkeel/cloudkeel/internal/locks"
	"github.com/cloudkeel/cloudkeel/internal/opt"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

const (
	topologyPageSize = 100
	// missLifetime is how long "no topology" is believed. A found one is kept
	// for less, since an instance that is stopped and started moves.
	missLifetime   = 24 * time.Hour
	layersLifetime = 10 * time.Minute
	// failureRest spares the other Nodes of a type a call that has just failed.
	failureRest = time.Minute
	wholeRegion = "*"
)

// topology reads instances' places in the network. EC2 allows one such call a
// second, so it reads a whole instance type once single reads have cost as much.
type topology struct {
	client   *ec2.Client
	required *regexp.Regexp // the types that are known to have a topology

	types locks.Set
	// known holds []string layers by instance ID, and nil for an instance, a
	// type or the wholeRegion that has none.
	known *utilcache.Expiring
	spent *utilcache.Expiring // *spending by instance type
}

type spending struct {
	singleReads, pages int
}

// passiveClock lets the caches, which only tell the time, follow now.
type passiveClock struct {
	clock.RealClock
	now func() time.Time
}

func (c passiveClock) Now() time.Time { return c.now() }

func newTopology(client *ec2.Client, required *regexp.Regexp, now func() time.Time) *topology {
	c := passiveClock{now: now}
	return &topology{client: client, required: required, known: utilcache.NewExpiringWithClock(c), spent: utilcache.NewExpiringWithClock(c)}
}

func (t *topology) layers(ctx context.Context, instance driver.Instance) ([]string, error) {
	unlock, err := t.types.Lock(ctx, locks.Exclusive, instance.Type)
	if err != nil {
		return nil, err
	}
	defer unlock()

	id := idOf(instance)
	if layers, ok := t.recall(id, instance.Type, wholeRegion); ok {
		return layers, nil
	}
	err = t.read(ctx, id, instance.Type)
	layers, found := t.recall(id)
	switch required := t.required.MatchString(instance.Type); {
	case errors.Is(err, driver.ErrForbidden) || hasCode(err, "UnsupportedOperation"):
		t.known.Set(wholeRegion, nil, missLifetime)
	case err != nil:
		if !required {
			t.known.Set(instance.Type, nil, failureRest)
		}
		return nil, err
	case found:
	case required || instance.State != driver.Running: // only running instances have one
		t.known.Set(id, nil, missLifetime)
	default:
		t.known.Set(instance.Type, nil, missLifetime)
	}
	return layers, nil
}

func (t *topology) recall(keys ...string) ([]string, bool) {
	for _, key := range keys {
		if value, ok := t.known.Get(key); ok {
			layers, _ := value.([]string)
			return layers, true
		}
	}
	return nil, false
}

func (t *topology) read(ctx context.Context, id, instanceType string) error {
	spent := &spending{pages: 1}
	if earlier, ok := t.spent.Get(instanceType); ok {
		spent = earlier.(*spending)
	}
	t.spent.Set(instanceType, spent, layersLifetime)

	input := &ec2.DescribeInstanceTopologyInput{InstanceIds: []string{id}}
	wholeType := spent.singleReads >= spent.pages
	if wholeType {
		input = &ec2.DescribeInstanceTopologyInput{
			Filters: []ec2types.Filter{filter("instance-type", instanceType)}, MaxResults: new(int32(topologyPageSize)),
		}
	}
	instances, err := collect(ctx, ec2.NewDescribeInstanceTopologyPaginator(t.client, input),
		func(page *ec2.DescribeInstanceTopologyOutput) []ec2types.InstanceTopology { return page.Instances })
	if err != nil {
		return err
	}
	spent.singleReads++
	if wholeType {
		*spent = spending{pages: len(instances)/topologyPageSize + 1}
	}
	for _, instance := range instances {
		t.known.Set(opt.Val(instance.InstanceId), instance.NetworkNodes, layersLifetime)
	}
	return nil
}
