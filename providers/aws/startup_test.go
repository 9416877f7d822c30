package aws

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"k8s.io/component-base/metrics/testutil"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/cloudkeel/cloudkeel/internal/fakeclock"
	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	awssim "github.com/cloudkeel/cloudkeel/internal/sim/aws"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	"github.com/cloudkeel/cloudkeel/providers"
	"github.com/cloudkeel/cloudkeel/providers/config"
)

// logged returns a context whose log goes to the buffer.
func logged(t *testing.T, verbosity int) (context.Context, *bytes.Buffer) {
	var log bytes.Buffer
	return klog.NewContext(t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Verbosity(verbosity), textlogger.Output(&log)))), &log
}

// reach starts a simulator that the SDK finds through the environment alone.
func reach(t *testing.T) (*awssim.Server, *simtest.Harness) {
	server, harness := startSimulator(t)
	for _, setting := range server.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	harness.Config = ""
	return server, harness
}

func TestOnAnInstanceNoConfigIsNeeded(t *testing.T) {
	server, harness := reach(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "") // credentials come from the metadata service too
	t.Setenv("AWS_REGION", "eu-west-1")
	self := server.LaunchWith(func(i *awssim.Instance) { i.Tags = awssim.Tags{legacyClusterTag: awssim.ClusterID} })
	r := &rig{simtest.NewRig(t, harness), server}

	zones, _ := r.Provider.Zones()
	zone, err := zones.GetZone(t.Context())
	r.Must(err)
	r.Equal("zone", []string{zone.FailureDomain, zone.Region}, []string{"us-east-1a", "us-east-1"})
	instances, _ := r.Provider.Instances()
	name, err := instances.CurrentNodeName(t.Context(), "hostname")
	r.Must(err)
	r.Equal("Node name", string(name), self.NodeName)

	r.Ensure(sim.Service("web"))
	r.Equal("tags in legacy mode", r.state().Classics[0].Tags,
		awssim.Tags{awssim.ClusterTag: "owned", legacyClusterTag: awssim.ClusterID, serviceNameTag: "default/web"})
}

func TestStartUpNeedsExactlyOneClusterID(t *testing.T) {
	for want, tags := range map[string]awssim.Tags{
		"has no tag kubernetes.io/cluster/<id>": nil,
		"several clusters (a, b)":               {clusterTagPrefix + "a": "owned", clusterTagPrefix + "b": "shared"},
	} {
		server, harness := reach(t)
		server.LaunchWith(func(i *awssim.Instance) { i.Tags = tags })
		_, err := harness.Open(t.Context())
		simtest.Fails(t, err, want, "set KubernetesClusterID")
	}
}

func TestAMetadataFailureNamesTheItemAndTheCause(t *testing.T) {
	_, harness := reach(t)
	for text, item := range map[string]string{"": "placement/availability-zone", "[Global]\nZone = us-east-1a": "instance-id"} {
		harness.Config = text
		_, err := harness.Open(t.Context())
		simtest.Fails(t, err, "reading "+item+" from the instance metadata service", "404", "to run outside EC2")
	}
}

func TestOffInstanceStartsWithoutMetadataAndSaysOnPremises(t *testing.T) {
	server, harness := startSimulator(t, "Zone = us-east-1-bos-1a")
	ctx, log := logged(t, 0)
	cloud, err := harness.Open(ctx)
	if err != nil || len(server.Kit().Calls()) > 0 {
		t.Fatalf("error %v, calls %q", err, server.Kit().Calls().Operations())
	}
	simtest.Mentions(t, log.String(), "on-premises")
	zones, _ := cloud.Zones()
	if zone, err := zones.GetZone(ctx); err != nil || zone.Region != "us-east-1" || zone.FailureDomain != "us-east-1-bos-1a" {
		t.Errorf("zone %+v, %v", zone, err)
	}
}

func TestWithNoCredentialsTheErrorListsEachSource(t *testing.T) {
	server, harness := reach(t)
	harness.Config = server.Config()
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
	_, err := harness.Open(t.Context())
	simtest.Fails(t, err, "environment: AWS_ACCESS_KEY_ID", "web identity: AWS_WEB_IDENTITY_TOKEN_FILE", `shared files: profile "default"`,
		"container endpoint: neither", "instance metadata: ", "404")
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error shows the secret: %v", err)
	}
}

func TestTheDefaultChainAssumesRolesAtTheConfiguredEndpoint(t *testing.T) {
	const role = "arn:aws:iam::" + awssim.Account + ":role/ccm"
	for variable, content := range map[string]string{
		"AWS_WEB_IDENTITY_TOKEN_FILE": "token",
		"AWS_SHARED_CREDENTIALS_FILE": "[default]\nrole_arn = " + role + "\nsource_profile = base\n" +
			"[base]\naws_access_key_id = " + awssim.AccessKey + "\naws_secret_access_key = x\n",
	} {
		for _, by := range []string{"ServiceOverride", "AWS_ENDPOINT_URL"} {
			t.Run(variable+"/"+by, func(t *testing.T) {
				server, harness := startSimulator(t)
				if by == "AWS_ENDPOINT_URL" {
					t.Setenv(by, server.URL)
					harness.Config = strings.TrimSuffix(server.Config(), awssim.Overrides(server.URL))
				}
				path := filepath.Join(t.TempDir(), "secret")
				if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
				t.Setenv(variable, path)
				t.Setenv("AWS_ROLE_ARN", role)
				t.Setenv("AWS_ACCESS_KEY_ID", "")
				r := &rig{simtest.NewRig(t, harness), server}
				calls := r.Calls(func() { r.Exists(r.Join(server.Launch())) })
				simtest.Mentions(t, calls[0].Header.Get("Authorization"), awssim.AssumedAccessKey)
			})
		}
	}
}

func TestTheRoleIsAssumedOnceWithItsSourceHeaders(t *testing.T) {
	const source = "arn:aws:eks:us-east-1:123456789012:cluster/demo"
	r := newRig(t, 2, "RoleARN = arn:aws:iam::"+awssim.Account+":role/ccm", "SourceARN = "+source)
	r.Ensure(sim.Service("web"))
	calls := r.Kit.Calls()
	r.Equal("first call", calls[0].Operation, "sts:AssumeRole")
	r.Equal("headers", []string{calls[0].Header.Get("X-Amz-Source-Account"), calls[0].Header.Get("X-Amz-Source-Arn")}, []string{awssim.Account, source})
	for _, call := range calls[1:] {
		simtest.Mentions(t, call.Header.Get("Authorization"), awssim.AssumedAccessKey)
	}

	r.Harness.Config += "\nRoleARN = arn:aws:iam::999999999999:role/other"
	_, err := r.Harness.Open(t.Context())
	simtest.Fails(t, err, "assuming role arn:aws:iam::999999999999:role/other", "AccessDenied")
}

func TestOverridesAcceptOldNamesAndSetTheSigningScope(t *testing.T) {
	server, harness := startSimulator(t)
	section := func(name, service, region, url string) string {
		return "\n[ServiceOverride \"" + name + "\"]\nService = \" " + service + " \"\nRegion = " + region + "\nURL = " + url +
			"\nSigningRegion = signing-1\nSigningName = custom\nSigningMethod = v4\n"
	}
	harness.Config = strings.TrimSuffix(server.Config(), awssim.Overrides(server.URL)) + section("a", "ec2", "eu-west-1", "http://127.0.0.1:1") +
		section("b", "ec2", awssim.Region, server.URL) + section("c", "elasticloadbalancing", awssim.Region, server.URL)
	r := simtest.NewRig(t, harness)
	for _, call := range r.Calls(func() { r.Ensure(sim.Service("web")) }) {
		simtest.Mentions(t, call.Header.Get("Authorization"), "/signing-1/custom/aws4_request")
	}
}

func TestBadConfigNamesTheLineAndKey(t *testing.T) {
	const override = "[ServiceOverride \"1\"]\nService = EC2\nRegion = r\nURL = http://127.0.0.1:1\nSigningRegion = r\n"
	for text, want := range map[string]string{
		"Zone = nowhere":           "cloud.conf:2: Global.Zone",
		"VPC = subnet-1":           "cloud.conf:2: Global.VPC: want an ID that starts with vpc-",
		"RoleARN = ccm":            "cloud.conf:2: Global.RoleARN",
		"NLBSecurityGroupMode = x": "cloud.conf:2: Global.NLBSecurityGroupMode",
		"NodeIPFamilies = ipv4\nNodeIPFamilies = ipv4,ipv6":       "cloud.conf:3: Global.NodeIPFamilies.1: want ipv4 or ipv6; repeat the key",
		"KubernetesClusterID = a\nKubernetesClusterTag = b":       "cloud.conf:3: Global.KubernetesClusterTag: differs",
		"ClusterServiceLoadBalancerHealthProbeMode = x":           "want ServiceNodePort or Shared",
		"ClusterServiceSharedLoadBalancerHealthProbePort = 70000": "want a port",
		"SupportedTopologyInstanceTypePattern = (":                "want a regular expression",
		"[ServiceOverride \"1\"]\nService = EC2":                  "cloud.conf:2: ServiceOverride.1.Region: required",
		override + strings.Replace(override, `"1"`, `"2"`, 1):     `cloud.conf:7: ServiceOverride.2: same Service and Region as override "1"`,
	} {
		_, err := providers.Open(t.Context(), Name, config.File{Name: "cloud.conf", Text: "[Global]\n" + text})
		simtest.Fails(t, err, want)
	}
	_, err := New(t.Context(), Config{Global: Global{Zone: "nowhere"}})
	simtest.Fails(t, err, "Global.Zone")
}

func TestTheExampleConfigIsValid(t *testing.T) {
	file, err := config.Load("../../examples/config/aws.conf")
	if err != nil {
		t.Fatal(err)
	}
	var cfg Config
	if warnings, err := file.DecodeINI(&cfg); err != nil || len(warnings) > 0 || !cfg.Global.offInstance() {
		t.Errorf("error %v, warnings %q, config %+v", err, warnings, cfg)
	}
}

var offInstance = Config{Global: Global{Region: awssim.Region, VPC: awssim.VPC, SubnetID: "subnet-0privatea", KubernetesClusterID: awssim.ClusterID}}

func TestTheTypedConstructor(t *testing.T) {
	server, _ := reach(t)
	m := server.Launch()
	cloud, err := New(t.Context(), offInstance)
	if err != nil {
		t.Fatal(err)
	}
	zones, _ := cloud.Zones()
	if zone, err := zones.GetZoneByProviderID(t.Context(), m.ProviderID); err != nil || zone.FailureDomain != "us-east-1a" {
		t.Errorf("zone %+v, %v", zone, err)
	}
}

func TestReadyClientsRetryThrottlingOnceInTheSDKBehindTheSharedPause(t *testing.T) {
	server, _ := startSimulator(t)
	sdk := awssdk.Config{
		Region: awssim.Region, BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider(awssim.AccessKey, "x", ""),
		Retryer: func() awssdk.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) {
				o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
			})
		},
	}
	clock := fakeclock.New()
	cloud, err := NewFromClients(t.Context(), offInstance,
		Clients{EC2: ec2.NewFromConfig(sdk), ELB: elb.NewFromConfig(sdk), ELBv2: elbv2.NewFromConfig(sdk)}, func(s *providers.Settings) { s.Clock = clock })
	if err != nil {
		t.Fatal(err)
	}
	throttles := func() float64 {
		count, _ := testutil.GetCounterMetricValue(throttledRequests.WithLabelValues("DescribeInstances"))
		return count
	}
	m, start, before := server.Launch(), clock.Now(), throttles()
	server.Kit().Inject(sim.Always(sim.Throttled))
	instances, _ := cloud.Instances()
	_, err = instances.InstanceExistsByProviderID(t.Context(), m.ProviderID)
	simtest.Fails(t, err, "RequestLimitExceeded")
	if calls := len(server.Kit().Calls()); calls != 3 || throttles()-before != 3 || clock.Since(start) < 750*time.Millisecond {
		t.Errorf("%d calls, %v counted as throttled, paused for %s", calls, throttles()-before, clock.Since(start))
	}

	_, err = NewFromClients(t.Context(), offInstance, Clients{})
	simtest.Fails(t, err, "required")
}

func TestEachCallLogsItsStartAndEndAtHighVerbosity(t *testing.T) {
	r := newRig(t, 2)
	for i, want := range []int{0, 2} {
		ctx, log := logged(t, 4+i)
		_, err := r.Instances().InstanceExists(ctx, r.Nodes[i])
		r.Must(err)
		r.Equal("lines", strings.Count(log.String(), `operation="EC2/DescribeInstances"`), want)
	}
}

func TestAnErrorWithLineBreaksIsOneQuotedLineAndKeepsItsCode(t *testing.T) {
	r := newRig(t, 0)
	r.Kit.Inject(sim.Always(sim.Failed))
	_, err := r.Instances().InstanceExists(t.Context(), fakecluster.Node("any", r.Harness.MissingID))
	var apiErr smithy.APIError
	if !errors.As(err, &apiErr) || apiErr.ErrorCode() != "InternalError" || !strings.Contains(apiErr.ErrorMessage(), "\n") {
		t.Fatalf("got %v", err)
	}
	ctx, log := logged(t, 0)
	klog.FromContext(ctx).Error(err, "failed")
	r.Equal("lines", strings.Count(log.String(), "\n"), 1)
	simtest.Mentions(t, log.String(), `occurred. Retry your request."`)
}

func TestAnotherAccountsAnswerDoesNotLetAServiceGo(t *testing.T) {
	server, harness := startSimulator(t)
	r := simtest.NewRig(t, harness)
	r.Join(server.Launch())
	service := r.Ensure(sim.Service("web"))
	t.Setenv("AWS_ACCESS_KEY_ID", awssim.OtherAccountKey)
	r.Restart()
	simtest.Fails(t, r.TryDelete(service), awssim.VPC+" is not visible")
}

func TestARequestBodyThatTheSDKHasClosedEndsCleanly(t *testing.T) {
	req, err := smithyhttp.NewStackRequest().(*smithyhttp.Request).SetStream(strings.NewReader("Action=DescribeInstances"))
	if err != nil {
		t.Fatal(err)
	}
	_, err = sender{smithyhttp.ClientDoFunc(func(sent *http.Request) (*http.Response, error) {
		if err := sent.Body.Close(); err != nil {
			return nil, err
		}
		return nil, discard(io.Copy(io.Discard, sent.Body))
	})}.RoundTrip(req.Build(t.Context())) //nolint:bodyclose // there is no reply
	if err != nil {
		t.Errorf("net/http would drop the connection: %v", err)
	}
}
