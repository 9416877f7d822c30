package azure

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/cloudkeel/cloudkeel/internal/opt"
)

const (
	internalSuffix  = "-internal"
	ipv6Suffix      = "-IPv6"
	sharedProbeName = "cluster-service-shared-health-probe"
	// longestName leaves room for ipv6Suffix in Azure's 80 characters.
	longestName = 75
)

// names gives a Service's parts the names that upstream does.
type names struct {
	prefix    string
	subnet    string // from the annotation only
	dualStack bool
}

// servicePrefix matches the start of any Service's parts.
var servicePrefix = regexp.MustCompile(`(?i)^a[0-9a-f]{31}`)

func (n names) owns(name *string) bool {
	return strings.HasPrefix(strings.ToLower(opt.Val(name)), n.prefix)
}

func (n names) suffix(f family) string {
	if n.dualStack && f == ipv6 {
		return ipv6Suffix
	}
	return ""
}

func (n names) frontend(f family) string {
	name := n.prefix
	if n.subnet != "" {
		name += "-" + n.subnet
	}
	if len(name) > longestName {
		if name = name[:longestName]; !unicode.IsLetter(rune(name[longestName-1])) {
			name = name[:longestName-1] + "_"
		}
	}
	return name + n.suffix(f)
}

func (n names) rule(f family, port servicePort) string {
	start, end := n.prefix, fmt.Sprintf("-%s-%d", port.protocol, port.number)
	if n.subnet != "" {
		start = cut(start+"-"+n.subnet, longestName-len(end))
	}
	return start + end + n.suffix(f)
}

func (n names) publicIP(f family, cluster string, prefix resourceID) string {
	name := cluster + "-" + n.prefix
	if prefix != "" {
		name += "-" + prefix.name()
	}
	return cut(name, longestName) + n.suffix(f)
}

func poolName(cluster string, f family) string {
	if f == ipv6 {
		return cluster + ipv6Suffix
	}
	return cluster
}

func cut(text string, length int) string { return text[:min(len(text), length)] }
