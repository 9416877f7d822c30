package aws

import (
	"cmp"
	"context"
	"fmt"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go/logging"
	"k8s.io/klog/v2"
)

// credentialTimeout bounds the calls that the SDK makes for credentials.
const credentialTimeout = 30 * time.Second

// legacyELBName is what older config files call both load-balancing APIs.
const legacyELBName = "elasticloadbalancing"

// loadSDKSettings reads cfg and the environment, and makes no call.
func loadSDKSettings(ctx context.Context, cfg Config) (awssdk.Config, error) {
	sdk, err := sdkconfig.LoadDefaultConfig(ctx,
		sdkconfig.WithEC2IMDSEndpoint(cfg.override("", imds.ServiceID).URL),
		sdkconfig.WithRegion(cmp.Or(zoneRegion.FindString(cfg.Global.Zone), cfg.Global.Region)),
		sdkconfig.WithWebIdentityRoleCredentialOptions(cfg.redirectWebIdentity),
		sdkconfig.WithAssumeRoleCredentialOptions(cfg.redirectProfileRole),
		sdkconfig.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(credentialTimeout)),
		sdkconfig.WithLogger(logging.LoggerFunc(func(_ logging.Classification, format string, args ...any) {
			klog.V(4).Infof("AWS SDK: "+format, args...)
		})),
	)
	if err != nil {
		return sdk, fmt.Errorf("loading the AWS SDK's settings: %w", err)
	}
	return sdk, nil
}

// newClients makes the SDK clients that cfg and the environment describe.
func newClients(ctx context.Context, cfg Config) (Clients, error) {
	sdk, err := loadSDKSettings(ctx, cfg)
	if err != nil {
		return Clients{}, err
	}
	metadata := imds.NewFromConfig(sdk)
	// On an instance its own region counts, whatever AWS_REGION says.
	if cfg.Global.Zone == "" && cfg.Global.Region == "" && (sdk.Region == "" || !cfg.Global.offInstance()) {
		if cfg.Global.Zone, err = readMetadata(ctx, metadata, "placement/availability-zone"); err != nil {
			return Clients{}, fmt.Errorf("the config sets neither Zone nor Region: %w; %s", err, offInstanceHint)
		}
		return newClients(ctx, cfg) // the credential sources need the region too
	}
	if sdk.Credentials, err = credentialsFor(ctx, sdk, cfg); err != nil {
		return Clients{}, err
	}
	sdk.HTTPClient = sdk.HTTPClient.(*awshttp.BuildableClient).WithTimeout(0) // the core sets it

	compute := cfg.override(sdk.Region, ec2.ServiceID)
	classic := cfg.override(sdk.Region, elb.ServiceID, legacyELBName)
	network := cfg.override(sdk.Region, elbv2.ServiceID, legacyELBName)
	return Clients{
		IMDS: metadata,
		EC2: ec2.NewFromConfig(sdk, func(o *ec2.Options) { compute.setEndpoint(&o.BaseEndpoint) },
			ec2.WithSigV4SigningRegion(compute.SigningRegion), ec2.WithSigV4SigningName(compute.SigningName)),
		ELB: elb.NewFromConfig(sdk, func(o *elb.Options) { classic.setEndpoint(&o.BaseEndpoint) },
			elb.WithSigV4SigningRegion(classic.SigningRegion), elb.WithSigV4SigningName(classic.SigningName)),
		ELBv2: elbv2.NewFromConfig(sdk, func(o *elbv2.Options) { network.setEndpoint(&o.BaseEndpoint) },
			elbv2.WithSigV4SigningRegion(network.SigningRegion), elbv2.WithSigV4SigningName(network.SigningName)),
	}, nil
}

// setEndpoint leaves the SDK's own choice in place if there is no override.
func (o ServiceOverride) setEndpoint(endpoint **string) {
	if o.URL != "" {
		*endpoint = &o.URL
	}
}
