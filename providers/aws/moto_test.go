//go:build moto

package aws

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/drivertest"
	"github.com/cloudkeel/cloudkeel/providers/volumes"
)

// moto is an AWS that we did not write, behind a proxy that logs calls.
type moto struct {
	sim.Cloud // only Kit is used
	*testing.T
	kit   sim.Kit
	url   string
	ec2   *ec2.Client
	elb   *elb.Client
	elbv2 *elbv2.Client
}

func (m *moto) Kit() *sim.Kit { return &m.kit }

// ok stops the test on an error, and otherwise returns the value.
func ok[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func startMoto(t *testing.T) *moto {
	listener := ok(net.Listen("tcp", "127.0.0.1:0"))(t)
	address := listener.Addr().(*net.TCPAddr)
	ok(0, listener.Close())(t)
	cmd := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("MOTO"), "moto_server"), "-H", "127.0.0.1", "-p", fmt.Sprint(address.Port))
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; install moto, flask and flask-cors from conda-forge, and set MOTO if moto_server is not on the PATH", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // it is killed when the test ends
	ok(0, wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 4*time.Minute, true, func(context.Context) (bool, error) {
		conn, err := net.Dial("tcp", address.String())
		return err == nil && conn.Close() == nil, nil
	}))(t)

	target := &url.URL{Scheme: "http", Host: address.String()}
	sdk := awssdk.Config{Region: awssim.Region, BaseEndpoint: new(target.String()), Credentials: credentials.NewStaticCredentialsProvider("x", "x", "")}
	m := &moto{T: t, ec2: ec2.NewFromConfig(sdk), elb: elb.NewFromConfig(sdk), elbv2: elbv2.NewFromConfig(sdk)}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		form, _ := url.ParseQuery(string(body))
		m.kit.Admit(sim.Call{Operation: form.Get("Action"), Write: !strings.HasPrefix(form.Get("Action"), "Describe")})
		r.Body = io.NopCloser(bytes.NewReader(body))
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	m.url = proxy.URL
	return m
}

// buildCluster makes a VPC with two public subnets and three instances.
func (m *moto) buildCluster() (cloudConfig string, machines []drivertest.Machine) {
	t, ctx := m.T, m.Context()
	tagged := func(kind ec2types.ResourceType) []ec2types.TagSpecification {
		return []ec2types.TagSpecification{{ResourceType: kind, Tags: tags{awssim.ClusterTag: "owned"}.forEC2()}}
	}
	vpc := ok(m.ec2.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")}))(t).Vpc.VpcId
	gateway := ok(m.ec2.CreateInternetGateway(ctx, &ec2.CreateInternetGatewayInput{}))(t).InternetGateway.InternetGatewayId
	table := ok(m.ec2.CreateRouteTable(ctx, &ec2.CreateRouteTableInput{VpcId: vpc, TagSpecifications: tagged("route-table")}))(t).RouteTable.RouteTableId
	ok(m.ec2.CreateRoute(ctx, &ec2.CreateRouteInput{RouteTableId: table, DestinationCidrBlock: new(everyone), GatewayId: gateway}))(t)
	group := ok(m.ec2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		VpcId: vpc, GroupName: new("nodes"), Description: new("nodes"), TagSpecifications: tagged("security-group"),
	}))(t).GroupId
	var subnet *string
	for i, zone := range []string{"us-east-1a", "us-east-1b"} {
		subnet = ok(m.ec2.CreateSubnet(ctx, &ec2.CreateSubnetInput{VpcId: vpc, AvailabilityZone: &zone, CidrBlock: new(fmt.Sprintf("10.0.%d.0/24", i))}))(t).Subnet.SubnetId
		ok(m.ec2.AssociateRouteTable(ctx, &ec2.AssociateRouteTableInput{RouteTableId: table, SubnetId: subnet}))(t)
	}
	for _, i := range ok(m.ec2.RunInstances(ctx, &ec2.RunInstancesInput{
		ImageId: new("ami-12c6146b"), InstanceType: "m5.large", MinCount: new(int32(3)), MaxCount: new(int32(3)),
		SubnetId: subnet, SecurityGroupIds: []string{*group}, TagSpecifications: tagged("instance"),
	}))(t).Instances {
		machines = append(machines, drivertest.Machine{NodeName: *i.PrivateDnsName, ProviderID: "aws:///us-east-1b/" + *i.InstanceId, VolumeNodeID: *i.InstanceId})
	}
	return fmt.Sprintf("[Global]\nRegion = %s\nVPC = %s\nSubnetID = %s\nKubernetesClusterID = %s\nNLBSecurityGroupMode = Managed\n%s",
		awssim.Region, *vpc, *subnet, awssim.ClusterID, awssim.Overrides(m.url)), machines
}

// contents describes the load balancers, groups and rules in moto's own words.
func (m *moto) contents() (lines []string) {
	t, ctx := m.T, m.Context()
	for _, lb := range ok(m.elb.DescribeLoadBalancers(ctx, nil))(t).LoadBalancerDescriptions {
		for _, l := range lb.ListenerDescriptions {
			lines = append(lines, fmt.Sprintf("port %d with %d backends", l.Listener.LoadBalancerPort, len(lb.Instances)))
		}
	}
	for _, lb := range ok(m.elbv2.DescribeLoadBalancers(ctx, nil))(t).LoadBalancers {
		lines = append(lines, "NLB")
		for _, l := range ok(m.elbv2.DescribeListeners(ctx, &elbv2.DescribeListenersInput{LoadBalancerArn: lb.LoadBalancerArn}))(t).Listeners {
			targets := ok(m.elbv2.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: l.DefaultActions[0].TargetGroupArn}))(t)
			lines = append(lines, fmt.Sprintf("port %d with %d backends", *l.Port, len(targets.TargetHealthDescriptions)))
		}
	}
	for _, g := range ok(m.elbv2.DescribeTargetGroups(ctx, nil))(t).TargetGroups {
		lines = append(lines, "target group "+*g.TargetGroupName)
	}
	for _, g := range ok(m.ec2.DescribeSecurityGroups(ctx, nil))(t).SecurityGroups {
		lines = append(lines, "group "+*g.GroupId)
		for _, p := range g.IpPermissions {
			for _, r := range rulesOf(p) {
				lines = append(lines, "rule "+r.String())
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func TestMoto(t *testing.T) {
	m := startMoto(t)
	cloudConfig, machines := m.buildCluster()
	newRig := func(t *testing.T) *simtest.Rig {
		r := simtest.NewRig(t, &simtest.Harness{Provider: Name, Cloud: m, Config: cloudConfig})
		r.Join(machines...)
		return r
	}

	eachKind(t, func(t *testing.T, service *v1.Service) {
		r, empty := newRig(t), m.contents()
		expect := func(service *v1.Service, lines ...string) {
			t.Helper()
			r.Equal("missing from moto", slicesx.Without(lines, m.contents()), []string{})
			r.Restart()
			r.Settled(service)
		}
		service = r.Ensure(service, annotate("additional-resource-tags=team=web"))
		simtest.Mentions(t, service.Status.LoadBalancer.Ingress[0].Hostname, "amazonaws.com")
		expect(service, "port 80 with 3 backends", "rule tcp 80 from 0.0.0.0/0")

		service = r.Ensure(service, sim.Ports(443, 8443), sim.LocalTraffic, sim.From("192.0.2.0/24"),
			annotate("cross-zone-load-balancing-enabled=true", "additional-resource-tags=owner=me"))
		r.Nodes = r.Nodes[:2]
		r.Update(service)
		expect(service, "port 443 with 2 backends", "port 8443 with 2 backends", "rule tcp 443 from 192.0.2.0/24")
		r.Equal("still open to everyone", slices.Contains(m.contents(), "rule tcp 80 from 0.0.0.0/0"), false)

		r.Delete(service)
		r.Equal("contents after deletion", m.contents(), empty)
	})

	t.Run("Routes", func(t *testing.T) {
		r := newRig(t)
		routes, _ := r.Provider.Routes()
		route := &cloudprovider.Route{Name: "kubernetes-100.64.0.0/24", DestinationCIDR: "100.64.0.0/24", TargetNode: types.NodeName(machines[0].NodeName)}
		for range 2 {
			r.Must(routes.CreateRoute(t.Context(), "kubernetes", "", route))
		}
		r.Equal("routes", ok(routes.ListRoutes(t.Context(), "kubernetes"))(t), []*cloudprovider.Route{route})
		r.Must(routes.DeleteRoute(t.Context(), "kubernetes", route))
		r.Equal("routes after deletion", len(ok(routes.ListRoutes(t.Context(), "kubernetes"))(t)), 0)
	})

	t.Run("Volumes", func(t *testing.T) {
		r, ctx := newRig(t), t.Context()
		req := volumes.Request{Name: "data", Size: volumes.Range{Least: driver.GiB}, Parameters: class{"encrypted": "true"}}
		volume := r.CreateVolume(req)
		r.Equal("device", r.Attach(volume, machines[0]).Device, "/dev/xvdaa")
		r.Restart()
		r.Equal("writes of a repeat", len(r.Calls(func() { r.Attach(r.CreateVolume(req), machines[0]) }).Writes()), 0)
		simtest.Fails(t, r.Volumes().Delete(ctx, volume.ID), machines[0].VolumeNodeID)
		r.Equal("size", ok(r.Volumes().Expand(ctx, volume.ID, volumes.Range{Least: 2 * driver.GiB}))(t), 2*driver.GiB)
		r.Must(r.Volumes().Detach(ctx, volume.ID, machines[0].VolumeNodeID))
		r.Must(r.Volumes().Delete(ctx, volume.ID))
		_, err := m.ec2.DescribeVolumes(ctx, &ec2.DescribeVolumesInput{VolumeIds: []string{volume.ID}})
		simtest.Fails(t, err, "InvalidVolume.NotFound")
	})

	t.Run("Nodes", func(t *testing.T) {
		r, ctx := newRig(t), t.Context()
		metadata := ok(r.Instances().InstanceMetadata(ctx, fakecluster.Node(machines[0].NodeName, "")))(t)
		r.Equal("metadata", []string{metadata.ProviderID, metadata.InstanceType, metadata.Zone, string(metadata.NodeAddresses[0].Type)},
			[]string{machines[0].ProviderID, "m5.large", "us-east-1b", "InternalIP"})
		simtest.Mentions(t, metadata.AdditionalLabels[zoneIDLabel], "use1-az")
		r.Equal("listed", len(ok(r.Provider.Driver().(driver.Lister).ListInstances(ctx))(t)), 3)

		ok(m.ec2.StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: []string{awssim.ID(machines[1])}}))(t)
		ok(m.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{awssim.ID(machines[2])}}))(t)
		r.Join(drivertest.Machine{NodeName: "missing", ProviderID: "aws:///us-east-1b/i-0fffffffffffffff0"})
		for i, want := range [][2]bool{{true, false}, {true, true}, {false, false}, {false, false}} {
			got := [2]bool{ok(r.Instances().InstanceExists(ctx, r.Nodes[i]))(t), ok(r.Instances().InstanceShutdown(ctx, r.Nodes[i]))(t)}
			r.Equal("exists and shutdown of "+r.Nodes[i].Name, got, want)
		}
	})
}
