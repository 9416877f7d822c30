package vsphere

import (
	"context"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"

	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// session hands out the logged-in clients of one vCenter. A caller that was told
// "not authenticated" passes the client in question as expired, otherwise nil.
type session interface {
	soap(ctx context.Context, expired *vim25.Client) (*vim25.Client, error)
	rest(ctx context.Context, expired *rest.Client) (*rest.Client, error)
	logOut(ctx context.Context)
}

// borrowed is a session that the caller of NewFromClients keeps alive.
type borrowed struct {
	Clients
	soapCopy *vim25.Client
	restCopy *rest.Client
}

func borrow(ready Clients, settings VCenter, env driver.Env) *borrowed {
	twin := func(original *soap.Client) *soap.Client {
		c := original.NewServiceClient(original.URL().String(), "")
		c.Namespace, c.Version, c.Jar, c.Cookie = original.Namespace, original.Version, original.Jar, original.Cookie
		c.Transport = instrument(env, original.Transport)
		return c
	}
	b := &borrowed{Clients: ready, soapCopy: newSOAPClient(twin(ready.SOAP.Client), settings.Attempts)}
	b.soapCopy.ServiceContent = ready.SOAP.ServiceContent
	if ready.REST != nil {
		b.restCopy = &rest.Client{Client: twin(ready.REST.Client)}
	}
	return b
}

func (b *borrowed) soap(context.Context, *vim25.Client) (*vim25.Client, error) {
	return b.soapCopy, nil
}

func (b *borrowed) rest(context.Context, *rest.Client) (*rest.Client, error) {
	b.restCopy.SessionID(b.REST.SessionID())
	return b.restCopy, nil
}

func (*borrowed) logOut(context.Context) {}
