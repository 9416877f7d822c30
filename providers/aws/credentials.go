package aws

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	sdkconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cloudkeel/cloudkeel/internal/opt"
)

// credentialsFor returns working credentials: the default chain's, or those of
// the configured role.
func credentialsFor(ctx context.Context, sdk awssdk.Config, cfg Config) (awssdk.CredentialsProvider, error) {
	if _, err := sdk.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no usable AWS credentials: %s", explainChain(sdk, err))
	}
	if cfg.Global.RoleARN == "" {
		return sdk.Credentials, nil
	}

	role, err := arn.Parse(cfg.Global.RoleARN)
	if err != nil {
		return nil, fmt.Errorf("RoleARN: %w", err)
	}
	client := cfg.redirectSTS(sts.NewFromConfig(sdk, func(o *sts.Options) {
		// A role's trust policy can test these against the confused-deputy problem.
		o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("x-amz-source-account", role.AccountID))
		if cfg.Global.SourceARN != "" {
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("x-amz-source-arn", cfg.Global.SourceARN))
		}
	}))
	assumed := awssdk.NewCredentialsCache(stscreds.NewAssumeRoleProvider(client, cfg.Global.RoleARN))
	if _, err := assumed.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("assuming role %s: %w", cfg.Global.RoleARN, callError{error: err})
	}
	return assumed, nil
}

// redirectSTS applies the endpoint settings to an STS client. The SDK makes the
// default chain's clients before it reads AWS_ENDPOINT_URL, so without this
// they would send a token to the public endpoint regardless.
func (c Config) redirectSTS(client *sts.Client) *sts.Client {
	override := c.override(client.Options().Region, sts.ServiceID)
	return sts.New(client.Options(), func(o *sts.Options) {
		if env, err := sdkconfig.NewEnvConfig(); err == nil && o.BaseEndpoint == nil && !opt.Val(env.IgnoreConfiguredEndpoints) {
			o.BaseEndpoint = opt.NonZero(env.BaseEndpoint)
		}
		override.setEndpoint(&o.BaseEndpoint)
	}, sts.WithSigV4SigningRegion(override.SigningRegion), sts.WithSigV4SigningName(override.SigningName))
}

func (c Config) redirectWebIdentity(o *stscreds.WebIdentityRoleOptions) {
	if client, ok := o.Client.(*sts.Client); ok {
		o.Client = c.redirectSTS(client)
	}
}

func (c Config) redirectProfileRole(o *stscreds.AssumeRoleOptions) {
	if client, ok := o.Client.(*sts.Client); ok {
		o.Client = c.redirectSTS(client)
	}
}

// explainChain says why each source gave nothing. The SDK takes the first
// source that is configured, and reports on that one alone.
func explainChain(sdk awssdk.Config, cause error) string {
	var env sdkconfig.EnvConfig
	var shared sdkconfig.SharedConfig
	for _, source := range sdk.ConfigSources {
		switch typed := source.(type) {
		case sdkconfig.EnvConfig:
			env = typed
		case sdkconfig.SharedConfig:
			shared = typed
		}
	}
	profileHasSome := shared.Credentials.HasKeys() ||
		cmp.Or(shared.RoleARN, shared.CredentialProcess, shared.SSOSessionName, shared.SSOStartURL) != ""

	var reasons []string
	for _, source := range []struct {
		name       string
		configured bool
		otherwise  string
	}{
		{"environment", env.Credentials.HasKeys(), "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not both set"},
		{"web identity", env.WebIdentityTokenFilePath != "", "AWS_WEB_IDENTITY_TOKEN_FILE is not set"},
		{"shared files", profileHasSome, fmt.Sprintf("profile %q has no credentials", cmp.Or(env.SharedConfigProfile, "default"))},
		{"container endpoint", cmp.Or(env.ContainerCredentialsEndpoint, env.ContainerCredentialsRelativePath) != "",
			"neither AWS_CONTAINER_CREDENTIALS_FULL_URI nor AWS_CONTAINER_CREDENTIALS_RELATIVE_URI is set"},
		{"instance metadata", true, ""},
	} {
		if source.configured {
			reasons = append(reasons, source.name+": "+callError{error: cause}.Error())
			break
		}
		reasons = append(reasons, source.name+": "+source.otherwise)
	}
	return strings.Join(reasons, "; ")
}
