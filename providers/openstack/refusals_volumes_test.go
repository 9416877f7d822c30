package openstack

import (
	"context"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	ossim "github.com/cloudkeel/cloudkeel/internal/sim/openstack"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
)

// TestSimulatorVolumeRefusals holds the simulator to the answers that
// TestRealVolumeRefusals gets from a real cloud.
func TestSimulatorVolumeRefusals(t *testing.T) {
	r := newRig(t)
	checkVolumeRefusals(t, r.Provider.Driver().(*cloud), "probe", r.sim.Launch(), r.sim.Launch(), time.Microsecond)
}

// awaitVolume returns the first read of the volume that holds text.
func (p *probe) awaitVolume(text string) (reply string) {
	p.Helper()
	err := wait.PollUntilContextTimeout(p.ctx, p.pause, 3*time.Minute, true, func(context.Context) (bool, error) {
		_, reply = p.call(p.BlockStorage, "GET volumes/$volume", "")
		return strings.Contains(reply, text), nil
	})
	if err != nil {
		p.Fatalf("no %s in %s", text, reply)
	}
	return reply
}

func checkVolumeRefusals(t *testing.T, c *cloud, name string, holder, other drivertest.Machine, pause time.Duration) {
	p := &probe{T: t, cloud: c, ctx: context.WithoutCancel(t.Context()), pause: pause}
	p.ids = []string{"$name", name, "$nobody", "ffffffff-ffff-4fff-8fff-ffffffffffff", "$holder", ossim.ID(holder), "$other", ossim.ID(other)}
	create := func(want int, why, fields string) string {
		p.Helper()
		return p.expect(c.BlockStorage, want, why, "POST volumes", `{"volume": {"name": " $name ", `+fields+`}}`)
	}
	p.expect(c.BlockStorage, 404, "a lost marker", "GET volumes/detail?marker=$nobody", "")
	p.expect(c.BlockStorage, 404, "deleting a missing volume", "DELETE volumes/$nobody", "")
	create(404, "an unknown type", `"size": 1, "volume_type": "$name"`)
	create(400, "an unknown zone", `"size": 1, "availability_zone": "$name"`)
	create(400, "no size", `"size": 0`)
	create(413, "a size over the quota", `"size": 2000000`)
	p.keep("$volume", "id", create(202, "a volume", `"size": 1`))
	if reply := p.awaitVolume(`"available"`); !strings.Contains(reply, `"`+name+`"`) {
		p.Errorf("the name keeps its spaces in %s", reply)
	}

	const attachment, extension = `{"volumeAttachment": {"volumeId": "$volume"}}`, `{"os-extend": {"new_size": 2}}`
	p.expect(c.BlockStorage, 400, "growing to the same size", "POST volumes/$volume/action", `{"os-extend": {"new_size": 1}}`)
	p.expect(c.BlockStorage, 413, "growing over the quota", "POST volumes/$volume/action", `{"os-extend": {"new_size": 2000000}}`)
	p.expect(c.Compute, 404, "attaching to a missing server", "POST servers/$nobody/os-volume_attachments", attachment)
	p.expect(c.Compute, 404, "attaching a missing volume", "POST servers/$holder/os-volume_attachments", `{"volumeAttachment": {"volumeId": "$nobody"}}`)
	p.expect(c.Compute, 200, "attaching", "POST servers/$holder/os-volume_attachments", attachment)
	p.expect(c.Compute, 400, "attaching again", "POST servers/$holder/os-volume_attachments", attachment)
	p.awaitVolume(`"in-use"`)
	p.expect(c.Compute, 400, "attaching a held volume", "POST servers/$other/os-volume_attachments", attachment)
	p.expect(c.Compute, 404, "detaching from another server", "DELETE servers/$other/os-volume_attachments/$volume", "")
	p.expect(c.BlockStorage, 400, "deleting a held volume", "DELETE volumes/$volume", "")
	p.expect(c.BlockStorage, 400, "growing a held volume without a microversion", "POST volumes/$volume/action", extension)
	p.expect(c.Compute, 202, "detaching", "DELETE servers/$holder/os-volume_attachments/$volume", "")
	p.awaitVolume(`"available"`)
	p.expect(c.BlockStorage, 202, "deleting", "DELETE volumes/$volume", "")
	p.awaitVolume(`"itemNotFound"`)
}
