package gce

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/internal/slicesx"
)

// googleProbeRanges are where health checks come from.
var googleProbeRanges = []string{"130.211.0.0/22", "35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22"}

// opening is the traffic that a firewall lets in.
type opening struct {
	name     string
	protocol string
	ports    []int32 // sorted
	sources  []string
	// pinned openings are for the load balancer's IP alone, and are described
	// by it. The others have a fixed description.
	pinned      bool
	description string
}

// compare leaves out the targets, and all that we do not set.
func (o opening) compare(have *compute.Firewall, ip string) (d planning.Differences) {
	d.Note("ports", len(have.Allowed) != 1 || !strings.EqualFold(have.Allowed[0].IPProtocol, o.protocol) ||
		!slices.Equal(expandPorts(have.Allowed[0].Ports), o.ports))
	d.Note("sources", !sameRanges(have.SourceRanges, o.sources))
	d.Note("destination", o.pinned && (ip == "" || !sameRanges(have.DestinationRanges, []string{ip})))
	return d
}

func sameRanges(a, b []string) bool {
	canonical := func(text string) string {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			return prefix.Masked().String()
		}
		return text + "/32"
	}
	return slicesx.SameSet(slicesx.Map(a, canonical), slicesx.Map(b, canonical))
}

// mergePorts writes sorted ports with each run as a range.
func mergePorts(ports []int32) (ranges []string) {
	for len(ports) > 0 {
		run := 1
		for run < len(ports) && ports[run] == ports[run-1]+1 {
			run++
		}
		text := fmt.Sprint(ports[0])
		if run > 1 {
			text += fmt.Sprint("-", ports[run-1])
		}
		ranges, ports = append(ranges, text), ports[run:]
	}
	return ranges
}

// expandPorts undoes mergePorts. The cloud has checked the text.
func expandPorts(ranges []string) (ports []int32) {
	for _, text := range ranges {
		from, to, _ := strings.Cut(text, "-")
		first, _ := strconv.ParseUint(from, 10, 16)
		last, _ := strconv.ParseUint(to, 10, 16)
		for port := first; port <= max(first, last); port++ {
			ports = append(ports, int32(port))
		}
	}
	return slicesx.SortedSet(ports)
}

// ownTag returns a VM's longest network tag that starts its name.
func ownTag(m member) (longest string) {
	for _, tag := range m.Instance.FirewallGroups {
		if strings.HasPrefix(m.vm.name(), tag) && len(tag) > len(longest) {
			longest = tag
		}
	}
	return longest
}

// gcloudCommand returns a command that makes a change to a firewall. Fields
// that are empty are left as they are.
func gcloudCommand(verb, project string, firewall *compute.Firewall) string {
	var allowed []string
	for _, a := range firewall.Allowed {
		allowed = append(allowed, slicesx.Map(a.Ports, func(ports string) string { return a.IPProtocol + ":" + ports })...)
	}
	words := []string{"gcloud compute firewall-rules", verb, firewall.Name, "--project", project}
	flag := func(name string, values ...string) {
		if value := strings.Join(values, ","); value != "" {
			words = append(words, name, "'"+strings.ReplaceAll(value, "'", `'\''`)+"'")
		}
	}
	flag("--network", lastPart(firewall.Network))
	flag("--description", firewall.Description)
	flag("--allow", allowed...)
	flag("--source-ranges", firewall.SourceRanges...)
	flag("--destination-ranges", firewall.DestinationRanges...)
	flag("--target-tags", firewall.TargetTags...)
	return strings.Join(words, " ")
}
