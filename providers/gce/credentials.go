package gce

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"golang.org/x/time/rate"
	"google.golang.org/api/compute/v1"
)

const (
	// defaultCredentials is the token-url that asks for Application Default Credentials.
	defaultCredentials = "nil"
	defaultUniverse    = "googleapis.com"

	tokenTimeout = 30 * time.Second
	// A token URL is asked at most once an interval, after a burst.
	tokenInterval, tokenBurst = 20 * time.Second, 3
	longestTokenReply         = 64 << 10
)

// credentials sign requests to the APIs under one domain.
type credentials struct {
	transport http.RoundTripper
	universe  string
}

func signWith(source oauth2.TokenSource, universe string) credentials {
	return credentials{transport: &oauth2.Transport{Source: source}, universe: universe}
}

func findCredentials(ctx context.Context, cfg Global, now func() time.Time) (credentials, error) {
	if cfg.TokenURL == defaultCredentials {
		return findDefaultCredentials(ctx)
	}
	own := signWith(google.ComputeTokenSource(""), defaultUniverse)
	if cfg.TokenURL == "" {
		return own, nil
	}
	return signWith(oauth2.ReuseTokenSource(nil, &tokenExchange{
		client: &http.Client{Transport: own.transport, Timeout: tokenTimeout, CheckRedirect: refuseRedirects},
		url:    cfg.TokenURL, body: cfg.TokenBody, now: now, limiter: rate.NewLimiter(rate.Every(tokenInterval), tokenBurst),
	}), defaultUniverse), nil
}

func findDefaultCredentials(ctx context.Context) (credentials, error) {
	// The token source keeps this context, and takes its HTTP client from it.
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &http.Client{Timeout: tokenTimeout})
	found, err := google.FindDefaultCredentials(ctx, compute.CloudPlatformScope)
	if err != nil {
		return credentials{}, fmt.Errorf("token-url is nil, but there are no Application Default Credentials: %w", err)
	}
	universe, err := found.GetUniverseDomain()
	if err != nil {
		return credentials{}, fmt.Errorf("finding the credentials' universe domain: %w", err)
	}
	if universe != defaultUniverse {
		// Other universes have no token endpoint, so a service account's key signs its own.
		if selfSigned, err := google.JWTAccessTokenSourceWithScope(found.JSON, compute.CloudPlatformScope); err == nil {
			return signWith(selfSigned, universe), nil
		}
	}
	return signWith(found.TokenSource, universe), nil
}

// refuseRedirects keeps a token from being sent to another host.
func refuseRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// tokenExchange trades the VM's own token and a secret for another token.
type tokenExchange struct {
	client    *http.Client
	url, body string
	now       func() time.Time
	limiter   *rate.Limiter
	lastErr   error // oauth2.ReuseTokenSource makes one call at a time
}

func (e *tokenExchange) Token() (token *oauth2.Token, err error) {
	if !e.limiter.AllowN(e.now(), 1) {
		return nil, errors.Join(fmt.Errorf("token-url is asked at most once in %s", tokenInterval), e.lastErr)
	}
	token, e.lastErr = e.fetch()
	return token, e.lastErr
}

// fetch quotes no reply in its errors, since one may repeat the secret.
func (e *tokenExchange) fetch() (*oauth2.Token, error) {
	resp, err := e.client.Post(e.url, "application/json", strings.NewReader(e.body))
	if err != nil {
		return nil, fmt.Errorf("asking token-url: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("token-url answered with status %d", resp.StatusCode)
	}
	var reply struct {
		AccessToken string    `json:"accessToken"`
		ExpireTime  time.Time `json:"expireTime"`
	}
	if json.NewDecoder(io.LimitReader(resp.Body, longestTokenReply)).Decode(&reply) != nil || reply.AccessToken == "" || reply.ExpireTime.IsZero() {
		return nil, errors.New("token-url did not answer with an accessToken and its expireTime")
	}
	return &oauth2.Token{AccessToken: reply.AccessToken, Expiry: reply.ExpireTime}, nil
}
