package azure

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

// request is a call to Resource Manager, which ignores the case of paths.
type request struct {
	*http.Request
	// id is the path as it was sent, and kinds its resource types in lower case.
	id, kinds  string
	collection bool
	body       []byte
}

func parseRequest(r *http.Request) request {
	req := request{Request: r, id: strings.TrimSuffix(r.URL.Path, "/")}
	parts := strings.Split(key(strings.TrimPrefix(req.id, "/")), "/")
	var kinds []string
	for i := 0; i < len(parts); i += 2 {
		if !slices.Contains([]string{"subscriptions", "resourcegroups", "providers", "locations"}, parts[i]) {
			kinds = append(kinds, parts[i])
		}
	}
	req.kinds, req.collection = cmp.Or(strings.Join(kinds, "/"), "providers"), len(parts)%2 == 1
	req.body, _ = io.ReadAll(r.Body) // a short body fails to decode
	return req
}

// operation is what the call log says, such as "LIST virtualmachines".
func (r request) operation() string {
	if r.collection && r.Method == http.MethodGet {
		return "LIST " + r.kinds
	}
	return r.Method + " " + r.kinds
}

func (s *Server) serveARM(w http.ResponseWriter, r *http.Request) {
	req := parseRequest(r)
	params := r.URL.Query()
	params.Set("id", key(req.id))
	call := sim.Call{Operation: req.operation(), Write: r.Method != http.MethodGet && req.kinds != keyKinds, Params: params, Header: r.Header}
	s.kit.Serve(w, call, func(w http.ResponseWriter) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if err := s.route(w, req); err != nil {
			err.send(w)
		}
	}, sendFault)
}

func (s *Server) route(w http.ResponseWriter, r request) *apiError {
	parts := strings.Split(key(r.id), "/")
	switch {
	case r.Header.Get("Authorization") != "Bearer "+accessToken:
		return refuse(http.StatusUnauthorized, "InvalidAuthenticationToken", "The access token is invalid.")
	case r.URL.Query().Get("api-version") == "":
		return invalid("MissingApiVersionParameter", "The api-version query parameter is required.")
	case len(parts) < 5 || parts[2] != Subscription:
		return refuse(http.StatusNotFound, "SubscriptionNotFound", "The subscription could not be found.")
	case parts[3] == "resourcegroups" && parts[4] != key(Group) && parts[4] != OtherGroup:
		return refuse(http.StatusNotFound, "ResourceGroupNotFound", "Resource group '%s' could not be found.", parts[4])
	case r.kinds == "operations":
		return s.poll(w, r)
	case strings.HasPrefix(r.kinds, accountKinds) && !strings.HasPrefix(r.operation(), "LIST "):
		return s.serveStorage(w, r)
	case r.Method != http.MethodGet:
		return s.write(w, r)
	case r.collection:
		return s.list(w, r)
	}
	resource, _, err := s.state.get(r)
	if err == nil {
		send(w, http.StatusOK, resource)
	}
	return err
}

func (s *Server) list(w http.ResponseWriter, r request) *apiError {
	items, err := s.state.list(r)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	start, _ := strconv.Atoi(query.Get("$skiptoken"))
	start, end := min(start, len(items)), min(start+pageSize, len(items))
	page := map[string]any{"value": append([]any{}, items[start:end]...)}
	if end < len(items) {
		query.Set("$skiptoken", fmt.Sprint(end))
		page["nextLink"] = s.URL() + r.id + "?" + query.Encode()
	}
	send(w, http.StatusOK, page)
	return nil
}

// operation is a write that has been accepted.
type operation struct {
	polled bool
	err    *apiError
}

func (s *Server) write(w http.ResponseWriter, r request) *apiError {
	_, etag, missing := s.state.get(r)
	if wanted := r.Header.Get("If-Match"); wanted != "" && (missing != nil || wanted != etag) || r.Header.Get("If-None-Match") == "*" && missing == nil {
		return refuse(http.StatusPreconditionFailed, "PreconditionFailed", "Precondition failed.")
	}
	if missing != nil && r.Method == http.MethodDelete {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	op := &operation{err: s.doomed[r.operation()]}
	delete(s.doomed, r.operation())
	if op.err == nil {
		// An error with the status 200 is one that only the polls show.
		if op.err = s.state.write(r); op.err != nil && op.err.status != http.StatusOK {
			return op.err
		}
	}
	s.operations = append(s.operations, op)
	w.Header().Set("Azure-AsyncOperation", fmt.Sprintf("%s/subscriptions/%s/providers/Microsoft.Network/locations/%s/operations/%d?api-version=2025-03-01",
		s.URL(), Subscription, Location, len(s.operations)-1))
	w.Header().Set("Retry-After-Ms", "1")
	if r.Method == http.MethodDelete {
		w.WriteHeader(http.StatusAccepted)
		return nil
	}
	send(w, http.StatusOK, map[string]any{"id": r.id, "properties": map[string]string{"provisioningState": "Updating"}})
	return nil
}

func (s *Server) poll(w http.ResponseWriter, r request) *apiError {
	index, err := strconv.Atoi(path.Base(r.id))
	if err != nil || index < 0 || index >= len(s.operations) {
		return notFound(r.id)
	}
	if r.Header.Get("If-Match") != "" {
		return refuse(http.StatusPreconditionFailed, "PreconditionFailed", "An operation has no such ETag.")
	}
	op, reply := s.operations[index], map[string]any{"status": "Succeeded"}
	switch {
	case !op.polled:
		op.polled, reply["status"] = true, "InProgress"
		w.Header().Set("Retry-After-Ms", "1")
	case op.err != nil && strings.HasPrefix(op.err.Code, "Canceled"):
		reply["status"], reply["error"] = "Canceled", map[string]any{"code": "Canceled", "message": "Operation was canceled.", "details": []any{op.err}}
	case op.err != nil:
		reply["status"], reply["error"] = "Failed", op.err
	}
	send(w, http.StatusOK, reply)
	return nil
}
