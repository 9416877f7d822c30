package vsphere

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"

	vimsession "github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"k8s.io/klog/v2"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// login is a session of our own: one SOAP and at most one REST login, each made
// with the credentials of the moment.
type login struct {
	settings VCenter
	env      driver.Env
	keyring  *keyring
	lockout  *lockout

	soapMu     sync.Mutex
	soapClient *vim25.Client

	restMu     sync.Mutex // taken before soapMu
	restClient *rest.Client
}

func (l *login) soap(ctx context.Context, expired *vim25.Client) (*vim25.Client, error) {
	l.soapMu.Lock()
	defer l.soapMu.Unlock()
	if l.soapClient != nil && l.soapClient != expired {
		return l.soapClient, nil
	}
	l.soapClient = nil
	err := l.withCredentials(ctx, func(c credentials) error {
		client, err := l.dial(ctx)
		if err != nil {
			return err
		}
		if err := logInSOAP(ctx, client, c); err != nil {
			client.DefaultTransport().CloseIdleConnections()
			return err
		}
		l.soapClient = client
		return nil
	})
	return l.soapClient, err
}

func (l *login) rest(ctx context.Context, expired *rest.Client) (*rest.Client, error) {
	l.restMu.Lock()
	defer l.restMu.Unlock()
	if l.restClient != nil && l.restClient != expired {
		return l.restClient, nil
	}
	l.restClient = nil
	parent, err := l.soap(ctx, nil)
	if err != nil {
		return nil, err
	}
	err = l.withCredentials(ctx, func(c credentials) error {
		client := rest.NewClient(parent)
		client.Transport = parent.Transport
		if err := logInREST(ctx, client, parent, c); err != nil {
			return err
		}
		l.restClient = client
		return nil
	})
	return l.restClient, err
}

func (l *login) withCredentials(ctx context.Context, logIn func(credentials) error) error {
	candidates, err := l.keyring.current(ctx)
	if err != nil {
		return err
	}
	if err := l.lockout.try(candidates, logIn); err != nil {
		return fmt.Errorf("logging in: %w", err)
	}
	return nil
}

func (l *login) dial(ctx context.Context) (*vim25.Client, error) {
	tlsConfig, err := newTLSConfig(l.settings)
	if err != nil {
		return nil, err
	}
	plain := soap.NewClient(&url.URL{Scheme: "https", Host: l.settings.address(), Path: vim25.Path}, l.settings.Insecure)
	plain.Namespace, plain.Version, plain.UserAgent = "urn:"+vim25.Namespace, vim25.Version, "cloudkeel"
	base := plain.DefaultTransport()
	base.DialTLSContext, base.TLSClientConfig = nil, tlsConfig // the SDK's dial has no timeout
	plain.Transport = instrument(l.env, base)

	client := newSOAPClient(plain, l.settings.Attempts)
	client.ServiceContent, err = methods.GetServiceContent(ctx, client)
	return client, err
}

func logInSOAP(ctx context.Context, client *vim25.Client, c credentials) error {
	manager := vimsession.NewManager(client)
	switch {
	case c.sessionManagerURL != "":
		ticket, err := fetchCloneTicket(ctx, c)
		if err != nil {
			return err
		}
		return manager.CloneSession(ctx, ticket)
	case c.isCertificate():
		signer, err := issueToken(ctx, client, c)
		if err != nil {
			return err
		}
		return manager.LoginByToken(client.WithHeader(ctx, soap.Header{Security: signer}))
	}
	return manager.Login(ctx, url.UserPassword(c.user, c.password))
}

func logInREST(ctx context.Context, client *rest.Client, parent *vim25.Client, c credentials) error {
	switch {
	case c.sessionManagerURL != "":
		cookie := parent.SessionCookie()
		if cookie == nil {
			return errors.New("the cloned session has no cookie")
		}
		client.SessionID(cookie.Value)
		return nil
	case c.isCertificate():
		signer, err := issueToken(ctx, parent, c)
		if err != nil {
			return err
		}
		return client.LoginByToken(client.WithSigner(ctx, signer))
	}
	return client.Login(ctx, url.UserPassword(c.user, c.password))
}

func (l *login) logOut(ctx context.Context) {
	l.restMu.Lock()
	defer l.restMu.Unlock()
	l.soapMu.Lock()
	defer l.soapMu.Unlock()
	if l.soapClient == nil {
		return
	}
	var err error
	if cookie := l.soapClient.SessionCookie(); l.restClient != nil && (cookie == nil || cookie.Value != l.restClient.SessionID()) {
		err = l.restClient.Logout(ctx)
	}
	if err = errors.Join(err, vimsession.NewManager(l.soapClient).Logout(ctx)); err != nil {
		klog.FromContext(ctx).V(2).Info("Logging out failed; the session will idle out", "server", l.settings.Server, "err", err)
	}
	l.soapClient, l.restClient = nil, nil
}
