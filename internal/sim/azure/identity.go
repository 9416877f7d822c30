package azure

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// ClientSecret is the only one that the authority accepts.
	ClientSecret = "simulated-secret"
	// Audience is what tokens are for.
	Audience = "https://management.example"

	identityHeader = "simulated-identity"
	// accessToken is the same in every simulator: a process has one environment,
	// and so one source of managed identity for all of them.
	accessToken = "simulated-token"
)

func (s *Server) serveEndpoints(w http.ResponseWriter, _ *http.Request) {
	send(w, http.StatusOK, []any{map[string]any{
		"name": "AzurePublicCloud", "resourceManager": s.URL(),
		"authentication": map[string]any{"loginEndpoint": s.Authority(), "audiences": []string{Audience}},
	}})
}

// Authority is the URL of the token authority.
func (s *Server) Authority() string { return s.authority.URL + "/" }

// AuthorityCertificate returns, as PEM, what a client of any simulator's
// authority must trust.
func (s *Server) AuthorityCertificate() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.authority.Certificate().Raw})
}

// Logins returns the parameters of each request for a token.
func (s *Server) Logins() (logins []url.Values) {
	s.Do(func(*State) { logins = slices.Clone(s.logins) })
	return logins
}

func (s *Server) grant(w http.ResponseWriter, params url.Values, valid bool, token map[string]any) {
	s.Do(func(*State) { s.logins = append(s.logins, params) })
	if !valid {
		send(w, http.StatusUnauthorized, map[string]string{"error": "invalid_client", "error_description": "AADSTS7000215: Invalid credentials."})
		return
	}
	token["access_token"], token["token_type"] = accessToken, "Bearer"
	send(w, http.StatusOK, token)
}

func (s *Server) serveManagedIdentity(w http.ResponseWriter, r *http.Request) {
	s.grant(w, r.URL.Query(), r.Header.Get("X-Identity-Header") == identityHeader,
		map[string]any{"resource": r.FormValue("resource"), "expires_on": fmt.Sprint(time.Now().Add(time.Hour).Unix())})
}

func (s *Server) authorityHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /"+Tenant+"/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		tenant := s.Authority() + Tenant
		send(w, http.StatusOK, map[string]string{
			"issuer": tenant + "/v2.0", "token_endpoint": tenant + "/oauth2/v2.0/token", "authorization_endpoint": tenant + "/oauth2/v2.0/authorize",
		})
	})
	mux.HandleFunc("POST /"+Tenant+"/oauth2/v2.0/token", func(w http.ResponseWriter, r *http.Request) {
		proven := r.FormValue("client_secret") == ClientSecret || r.FormValue("client_assertion") != ""
		s.grant(w, r.Form, proven && strings.Contains(r.FormValue("scope"), Audience+"/.default"), map[string]any{"expires_in": 3600})
	})
	return mux
}
