package aws

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cloudkeel/cloudkeel/internal/sim"
)

var stsActions = map[string]handler{
	"AssumeRole":                assumeRole,
	"AssumeRoleWithWebIdentity": assumeRole,
}

func assumeRole(_ *State, p params) element {
	require(strings.HasPrefix(p.required("RoleArn"), "arn:aws:iam::"+Account+":role/"), "AccessDenied", "the role cannot be assumed")
	return el("Credentials", val("AccessKeyId", AssumedAccessKey), val("SecretAccessKey", "simulated"),
		val("SessionToken", "simulated"), val("Expiration", expiry()))
}

func expiry() string { return time.Now().Add(time.Hour).UTC().Format(time.RFC3339) }

// serveMetadata answers as IMDSv2 on the instance that was entered, or else on
// the first, if there is one.
func (s *Server) serveMetadata(w http.ResponseWriter, r *http.Request) {
	const token = "simulated"
	item := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/latest/"), "meta-data/")
	items := map[string]string{"api/token": token}
	s.With(func(state *State) {
		if len(state.Instances) == 0 {
			return
		}
		self := cmp.Or(state.Instance(s.entered), state.Instances[0])
		for _, eni := range self.Interfaces {
			items["network/interfaces/macs"] += fmt.Sprintf("02:00:00:00:00:%02x/\n", eni.Device)
		}
		items["instance-id"] = self.ID
		items["placement/availability-zone"] = self.Zone
		items["iam/security-credentials/"] = "node"
		items["iam/security-credentials/node"] = fmt.Sprintf(
			`{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":"simulated","Token":"simulated","Expiration":%q}`, AccessKey, expiry())
	})
	s.kit.Serve(w, sim.Call{Operation: "imds:" + item, Header: r.Header}, func(w http.ResponseWriter) {
		value, known := items[item]
		switch {
		case item != "api/token" && r.Header.Get("X-Aws-Ec2-Metadata-Token") != token:
			w.WriteHeader(http.StatusUnauthorized)
		case !known:
			w.WriteHeader(http.StatusNotFound)
		default:
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
			_, _ = io.WriteString(w, value) // the client may have gone
		}
	}, func(w http.ResponseWriter, fault sim.Fault) {
		w.WriteHeader(errorFor(fault, true).status)
	})
}
