package openstack

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"
)

type reference struct {
	ID, Name string
	Domain   *reference
}

// is checks a name within its domain, as Keystone demands.
func (r reference) is(id, name string) bool {
	if r.ID != "" {
		return r.ID == id
	}
	valid(r.Domain != nil, "Expecting to find domain")
	return r.Name == name && (r.Domain.ID == "default" || r.Domain.Name == "Default")
}

type authRequest struct {
	Identity struct {
		Methods  []string
		Password struct {
			User struct {
				reference
				Password string
			}
		}
		Token      struct{ ID string }
		Credential struct {
			ID, Name, Secret string
			User             reference
		} `json:"application_credential"`
	}
	Scope *struct {
		Project *reference
		Trust   *reference `json:"OS-TRUST:trust"`
	}
}

func (s *Server) serveKeystone() {
	fault := func(status int, message string) Object {
		return Object{"error": Object{"code": status, "message": message}}
	}
	keystone := API{Server: s, Prefix: "/identity/v3", Open: true, Fault: fault}
	keystone.Handle("POST /auth/tokens", http.StatusCreated, func(state *State, r *Request) any {
		var auth authRequest
		valid(json.Unmarshal(r.Body()["auth"], &auth) == nil && len(auth.Identity.Methods) == 1, "Expecting to find auth")
		return state.describeToken(r, state.IssueToken(state.authenticate(auth)))
	})
	keystone.Handle("GET /auth/tokens", http.StatusOK, func(state *State, r *Request) any {
		Require(state.tokens[r.Header.Get("X-Auth-Token")] != "", http.StatusUnauthorized, "Could not find token: %s", r.Header.Get("X-Auth-Token"))
		return state.describeToken(r, r.Header.Get("X-Subject-Token"))
	})

	API{Server: s, Prefix: "/key-manager", Open: true, Fault: fault}.Handle("GET /{$}", http.StatusMultipleChoices, func(*State, *Request) any {
		return Object{"versions": Object{"values": []Object{{"id": "v1", "status": "stable"}}}}
	})
	API{Server: s, Prefix: "/key-manager/v1", Fault: fault}.Handle("GET /containers/{id}", http.StatusOK, func(_ *State, r *Request) any {
		Require(r.PathValue("id") == "certificate-1", http.StatusNotFound, "Secrets container not found.")
		return Object{"container_ref": Certificate, "type": "certificate"}
	})
	API{Server: s, Open: true, Fault: fault}.Handle("GET /openstack/latest/meta_data.json", http.StatusOK, func(state *State, _ *Request) any {
		local := must(state.Instances, state.Local)
		return Object{"uuid": local.ID, "name": local.Name, "availability_zone": local.Zone}
	})
}

// authenticate returns the project that a login is for, if any.
func (s *State) authenticate(auth authRequest) string {
	allow := func(ok bool) {
		Require(ok, http.StatusUnauthorized, "The request you have made requires authentication.")
	}
	switch identity := auth.Identity; identity.Methods[0] {
	case "password":
		allow(identity.Password.User.is(UserID, User) && identity.Password.User.Password == s.Password)
	case "token":
		allow(s.tokens[identity.Token.ID] != "")
	default:
		c := identity.Credential
		allow(c.Secret == s.CredentialSecret && (c.ID == CredentialID || c.Name == CredentialName && c.User.is(UserID, User)))
		Require(auth.Scope == nil, http.StatusUnauthorized, "Application credentials cannot request a scope.")
		return Project
	}
	switch scope := auth.Scope; {
	case scope == nil:
		return ""
	case scope.Trust != nil:
		allow(scope.Trust.ID == TrustID)
	case scope.Project != nil && scope.Project.ID == OtherProject:
		return OtherProject
	default:
		allow(scope.Project != nil && scope.Project.is(Project, "kubernetes"))
	}
	return Project
}

func (s *State) describeToken(r *Request, token string) Object {
	r.ReplyHeader.Set("X-Subject-Token", token)
	body := Object{"expires_at": time.Now().Add(time.Hour).UTC().Format(time.RFC3339), "user": Object{"id": UserID}}
	if project := s.tokens[token]; project != "" {
		var catalog []Object
		base := "http://" + r.Host
		if r.TLS != nil {
			base = "https://" + r.Host
		}
		for kind, path := range map[string]string{
			"compute": "/compute/v2.1", "network": "/network", "load-balancer": "/load-balancer",
			"volumev3": "/volume/v3/" + project, "key-manager": "/key-manager",
		} {
			if !slices.Contains(s.MissingServices, kind) {
				endpoint := Object{"interface": "public", "region": Region, "region_id": Region, "url": base + path}
				catalog = append(catalog, Object{"type": kind, "endpoints": []Object{endpoint}})
			}
		}
		body["project"], body["catalog"] = Object{"id": project}, catalog
	}
	return Object{"token": body}
}
