package gce

import (
	"fmt"
	"net/http"
	"strings"
)

// Token is what the metadata server gives the VM's service account.
const Token = "metadata-token"

// MetadataEnv sends a process's metadata requests to the server at url.
func MetadataEnv(url string) []string {
	return []string{"GCE_METADATA_HOST=" + strings.TrimPrefix(url, "http://")}
}

// Metadata returns the metadata server. It has no state, so one can serve all
// the simulators of a process, which has only one environment.
func Metadata() http.Handler { return controlPlaneMetadata() }

// metadata is a VM's, by path.
type metadata map[string]string

func controlPlaneMetadata() metadata {
	return metadata{
		"project/project-id":                      Project,
		"instance/zone":                           "projects/" + ProjectNumber + "/zones/" + Zones[0],
		"instance/hostname":                       "control-plane.c." + Project + ".internal",
		"instance/network-interfaces/0/network":   "projects/" + ProjectNumber + "/networks/" + Network,
		"instance/service-accounts/default/token": `{"access_token":"` + Token + `","expires_in":3599,"token_type":"Bearer"}`,
	}
}

func (values metadata) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Metadata-Flavor", "Google")
	switch value, known := values[strings.TrimPrefix(r.URL.Path, "/computeMetadata/v1/")]; {
	case r.Header.Get("Metadata-Flavor") != "Google":
		http.Error(w, "Missing Metadata-Flavor:Google header.", http.StatusForbidden)
	case !known:
		http.NotFound(w, r)
	default:
		fmt.Fprint(w, value)
	}
}
