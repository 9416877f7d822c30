package gce

import (
	"path"
	"regexp"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// The forms that the API allows.
var (
	namePattern    = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	zonePattern    = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+){2,}$`)
	projectPattern = regexp.MustCompile(`^(([-a-z0-9]+\.)*[a-z][-a-z0-9]*:)?[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)
)

// link names a resource by its URL from "projects/" onward. The API accepts
// that form, and replies with hosts and versions that differ from the request's.
type link string

func linkOf(url string) link {
	if _, rest, found := strings.Cut(url, "/projects/"); found && !strings.HasPrefix(url, "projects/") {
		return link("projects/" + rest)
	}
	return link(url)
}

func linksOf(urls []string) []link { return slicesx.Map(urls, linkOf) }

func globalLink(project, collection, name string) link {
	return link(path.Join("projects", project, "global", collection, name))
}

func regionalLink(project, region, collection, name string) link {
	return link(path.Join("projects", project, "regions", region, collection, name))
}

func zonalLink(project, zone, collection, name string) link {
	return link(path.Join("projects", project, "zones", zone, collection, name))
}

func (l link) String() string  { return string(l) }
func (l link) name() string    { return lastPart(string(l)) }
func (l link) project() string { return l.part("projects") }
func (l link) zone() string    { return l.part("zones") }

// part returns the name that follows a collection.
func (l link) part(collection string) string {
	_, rest, _ := strings.Cut("/"+string(l), "/"+collection+"/")
	name, _, _ := strings.Cut(rest, "/")
	return name
}

func lastPart(url string) string { return url[strings.LastIndexByte(url, '/')+1:] }

func regionOf(zone string) string { return zone[:max(strings.LastIndexByte(zone, '-'), 0)] }
