package openstack

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	tokens2 "github.com/gophercloud/gophercloud/v2/openstack/identity/v2/tokens"
	tokens3 "github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/cloudkeel/cloudkeel/internal/osapi"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// newSession logs in. Each login takes its credentials from current.
func newSession(ctx context.Context, cfg Config, current func(context.Context) Config, env driver.Env) (*gophercloud.ProviderClient, error) {
	tlsConfig, err := cfg.Global.tlsConfig()
	if err != nil {
		return nil, err
	}
	base := utilnet.SetOldTransportDefaults(&http.Transport{TLSClientConfig: tlsConfig, MaxIdleConnsPerHost: 32})
	client := http.Client{Transport: env.Transport(osapi.API(base)), Timeout: cfg.Metadata.timeout()}
	return osapi.Connect(ctx, func(ctx context.Context) (*gophercloud.ProviderClient, string, error) {
		g, err := current(ctx).Global.complete()
		if err != nil {
			return nil, "", err
		}
		return login(ctx, g, client)
	})
}

func login(ctx context.Context, g Global, client http.Client) (*gophercloud.ProviderClient, string, error) {
	session, err := openstack.NewClient(g.AuthURL)
	if err != nil {
		return nil, "", err
	}
	session.HTTPClient = client
	if opts := g.authOptions(); g.TrustID != "" {
		err = openstack.AuthenticateV3(ctx, session, &opts, gophercloud.EndpointOpts{})
	} else {
		err = openstack.Authenticate(ctx, session, opts)
	}
	if err != nil {
		return nil, "", err
	}
	project, err := projectOf(session.GetAuthResult())
	if err == nil && project == "" {
		err = errors.New("the token is for no project; set Global.tenant-id or Global.tenant-name")
	}
	return session, project, err
}

func projectOf(result gophercloud.AuthResult) (string, error) {
	switch result := result.(type) {
	case interface {
		ExtractProject() (*tokens3.Project, error)
	}:
		project, err := result.ExtractProject()
		if project == nil {
			return "", err
		}
		return project.ID, err
	case tokens2.CreateResult:
		token, err := result.ExtractToken()
		if err != nil {
			return "", err
		}
		return token.Tenant.ID, nil
	}
	return "", nil
}

// authOptions gives the SDK exactly one way to name each thing, as it demands.
func (g Global) authOptions() gophercloud.AuthOptions {
	opts := gophercloud.AuthOptions{IdentityEndpoint: g.AuthURL, TenantID: g.TenantID, TenantName: g.TenantName, Scope: g.scope()}
	if g.TrustID != "" {
		g.UserID, g.Password = cmp.Or(g.TrusteeID, g.UserID), cmp.Or(g.TrusteePassword, g.Password)
	}
	switch {
	case g.ApplicationCredentialSecret != "":
		opts.ApplicationCredentialID, opts.ApplicationCredentialName = g.ApplicationCredentialID, g.ApplicationCredentialName
		opts.ApplicationCredentialSecret = g.ApplicationCredentialSecret
	case g.Password != "":
		opts.Password = g.Password
	default:
		opts.TokenID = g.Token
		return opts
	}
	if opts.UserID = g.UserID; g.UserID == "" {
		opts.Username = g.Username
		opts.DomainID, opts.DomainName = g.domain(g.UserDomainID, g.UserDomainName)
	}
	return opts
}

func (g Global) scope() *gophercloud.AuthScope {
	var scope gophercloud.AuthScope
	switch {
	case g.TrustID != "":
		scope.TrustID = g.TrustID
	case g.TenantID != "":
		scope.ProjectID = g.TenantID
	case g.TenantName != "":
		scope.ProjectName = g.TenantName
		scope.DomainID, scope.DomainName = g.domain(g.TenantDomainID, g.TenantDomainName)
	}
	return &scope
}

// domain returns an ID or a name, never both. The domain-* keys stand in for a
// domain that is not given.
func (g Global) domain(id, name string) (string, string) {
	if id == "" && name == "" {
		id, name = g.DomainID, g.DomainName
	}
	if id != "" {
		return id, ""
	}
	return "", name
}

func (g Global) tlsConfig() (*tls.Config, error) {
	tlsConfig := &tls.Config{InsecureSkipVerify: g.TLSInsecure == "true"}
	key, roots := "Global.cafilecontents", []byte(g.CAFileContents)
	if g.CAFile != "" {
		var err error
		key = "Global.ca-file"
		if roots, err = os.ReadFile(g.CAFile); err != nil {
			return nil, config.Invalid(key, err.Error())
		}
	}
	if g.CAFile != "" || len(roots) > 0 {
		if tlsConfig.RootCAs = x509.NewCertPool(); !tlsConfig.RootCAs.AppendCertsFromPEM(roots) {
			return nil, config.Invalid(key, "holds no PEM certificate")
		}
	}
	if g.CertFile == "" {
		return tlsConfig, nil
	}
	// Each connection reads the pair anew, so that it can be rotated.
	tlsConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(g.CertFile, g.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("reading Global.cert-file and Global.key-file: %w", err)
		}
		return &pair, nil
	}
	_, err := tlsConfig.GetClientCertificate(nil)
	return tlsConfig, err
}
