package osapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// retries is for the core's transport, since gophercloud makes none by default.
const retries = 3

// nouns are the path segments that name an operation. All others are IDs.
var nouns = strings.Fields(`tokens servers flavors detail ports networks subnets floatingips routers add_extraroutes
	remove_extraroutes security-groups security-group-rules tags extensions loadbalancers listeners pools members
	healthmonitors containers secrets volumes action os-volume_attachments`)

// API describes OpenStack's APIs to the core's transport. base may be nil.
func API(base http.RoundTripper) driver.API {
	return driver.API{Base: base, Retries: retries, Operation: operation, Reads: logsIn}
}

func logsIn(req *http.Request) bool {
	return req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/tokens")
}

func operation(req *http.Request) string {
	segments := strings.Split(req.URL.Path, "/")
	var words []string
	for i, segment := range segments {
		if slices.Contains(nouns, segment) {
			words = append(words, segment)
		} else if i > 0 && slices.Contains(nouns, segments[i-1]) {
			words = append(words, "{id}")
		}
	}
	return req.Method + " /" + strings.Join(words, "/")
}

// Login logs in with the credentials as they are now, and names the account
// that they lead to.
type Login func(ctx context.Context) (session *gophercloud.ProviderClient, account string, err error)

// Connect returns a session that calls login again when its token is refused.
func Connect(ctx context.Context, login Login) (*gophercloud.ProviderClient, error) {
	session, account, err := login(ctx)
	if err != nil {
		return nil, loginError(err)
	}
	session.UserAgent.Prepend("cloudkeel")
	session.ReauthFunc = func(ctx context.Context) error {
		renewed, newAccount, err := login(ctx)
		if err != nil {
			return loginError(err)
		}
		// In another account, every server would look deleted.
		if newAccount != account {
			return fmt.Errorf("the credentials now lead to project %q, not %q; restart if that is meant", newAccount, account)
		}
		session.CopyTokenFrom(renewed)
		return nil
	}
	return session, nil
}

// loginError leaves out the reply's body, which can repeat a credential.
func loginError(err error) error {
	var reply gophercloud.ErrUnexpectedResponseCode
	if errors.As(err, &reply) {
		return fmt.Errorf("logging in: %s answered %d %s; check auth-url and the credentials", reply.URL, reply.Actual, http.StatusText(reply.Actual))
	}
	return fmt.Errorf("logging in: %w", err)
}

// Borrow returns a copy of client that shares its login, but calls through the
// transport that wrap puts on top of its own.
func Borrow(client *gophercloud.ServiceClient, wrap func(base http.RoundTripper) http.RoundTripper) *gophercloud.ServiceClient {
	if client == nil {
		return nil
	}
	lender := client.ProviderClient
	session := &gophercloud.ProviderClient{HTTPClient: lender.HTTPClient, UserAgent: lender.UserAgent}
	session.HTTPClient.Transport = wrap(lender.HTTPClient.Transport)
	session.UseTokenLock()
	session.SetToken(lender.Token())
	session.ReauthFunc = func(ctx context.Context) error {
		err := lender.Reauthenticate(ctx, session.Token())
		session.SetToken(lender.Token())
		return err
	}
	borrowed := *client
	borrowed.ProviderClient = session
	return &borrowed
}

// Reloader returns a function that gives the config as its file has it now. It
// gives first if the file did not come from disk, or can no longer be used.
func Reloader[C any](file config.File, first C, decode func(config.File) (C, []string, error)) func(context.Context) C {
	onDisk, err := config.Load(file.Name)
	if err != nil || file.Name == "" || onDisk.Text != file.Text {
		return func(context.Context) C { return first }
	}
	return func(ctx context.Context) C {
		current, err := config.Load(file.Name)
		if err == nil {
			var cfg C
			if cfg, _, err = decode(current); err == nil {
				return cfg
			}
		}
		klog.FromContext(ctx).Error(err, "The cloud config cannot be read again; using the credentials from start-up")
		return first
	}
}
