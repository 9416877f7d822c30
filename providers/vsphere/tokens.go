package vsphere

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/vmware/govmomi/sts"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
)

const (
	serviceAccountToken   = "/var/run/secrets/kubernetes.io/serviceaccount/token"
	sessionManagerTimeout = 5 * time.Second
	largestTicketReply    = 1 << 20
)

func (c credentials) isCertificate() bool {
	block, _ := pem.Decode([]byte(c.user))
	return block != nil
}

// issueToken trades a solution user's certificate for a token.
func issueToken(ctx context.Context, client *vim25.Client, c credentials) (*sts.Signer, error) {
	certificate, err := tls.X509KeyPair([]byte(c.user), []byte(c.password))
	if err != nil {
		return nil, errors.New("the user is a PEM block, but it and the password are no certificate and matching key")
	}
	service, err := sts.NewClient(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("finding the token service: %w", err)
	}
	service.Transport = client.Transport
	signer, err := service.Issue(named(ctx, "IssueToken"), sts.TokenRequest{Certificate: &certificate, Delegatable: true})
	switch {
	case err == nil:
		return signer, nil
	case soap.IsSoapFault(err):
		return nil, errRejected
	}
	return nil, fmt.Errorf("asking for a token: %w", err)
}

// fetchCloneTicket asks a session manager for a share in its session.
func fetchCloneTicket(ctx context.Context, c credentials) (string, error) {
	token := c.sessionManagerToken
	if token == "" {
		own, err := os.ReadFile(serviceAccountToken)
		if err != nil {
			return "", fmt.Errorf("the session manager needs vc-session-manager-token or a service account: %w", err)
		}
		token = strings.TrimSpace(string(own))
	}
	ctx, cancel := context.WithTimeout(ctx, sessionManagerTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.sessionManagerURL, nil)
	if err != nil {
		return "", errors.New("vc-session-manager-url is not a URL")
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err // the URL comes from a Secret
		}
		return "", fmt.Errorf("calling the session manager: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the session manager answered %s", resp.Status)
	}
	var reply struct{ Token string }
	if json.NewDecoder(io.LimitReader(resp.Body, largestTicketReply)).Decode(&reply) != nil || reply.Token == "" {
		return "", errors.New("the session manager's answer holds no token")
	}
	return reply.Token, nil
}
