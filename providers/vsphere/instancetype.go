package vsphere

import (
	"fmt"
	"regexp"
	"strings"
)

// The systems that upstream has a name for. The list is closed: naming another
// would label new Nodes unlike their neighbours.
var (
	guestSuffix = regexp.MustCompile(`(_64Guest|64Guest|Guest64|Guest)$`)

	keptStems = whole(`asianux[3457]|centos[67]?|coreos|debian([4-9]|10)|dos|eComStation2?|fedora|freebsd|mandrake|mandriva|` +
		`netware[4-6]|nld9|oes|openServer[56]|opensuse|oracleLinux[67]?|os2|other|rhel([2-9]|10)|sjds|sles(1[0-2])?|` +
		`solaris([6-9]|1[01])|suse|ubuntu|vmkernel(5|6|65)?|win(31|95|98)`)
	loweredStems = whole(`turboLinux|unixWare7|win2000(AdvServ|Pro|Serv)|windowsHyperV|winLonghorn|winMe|` +
		`winNet(Business|Datacenter|Enterprise|Standard|Web)|winNT|winVista|winXP(Home|Pro)`)
	darwinStems  = whole(`darwin(1[0-6])?`)
	linuxStems   = whole(`(generic|other(24x|26x|3x)?)Linux`)
	renamedStems = map[string]string{
		"redhat": "rhel", "vmwarePhoton": "photon", "windows7": "win7", "windows8": "win8", "windows9": "win10",
		"windows7Server": "win7server", "windows8Server": "win8server", "windows9Server": "win10server",
	}
)

func whole(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(` + pattern + `)$`) }

func instanceType(e *entity) string {
	return fmt.Sprintf("vsphere-vm.cpu-%d.mem-%dgb.os-%s", e.cpus, e.memoryMB/1024, osName(e.guestID))
}

func osName(guestID string) string {
	stem := guestSuffix.ReplaceAllString(guestID, "")
	switch {
	case guestID == "centos64Guest" || guestID == "sles64Guest":
		return stem + "64"
	case keptStems.MatchString(stem):
		return stem
	case loweredStems.MatchString(stem):
		return strings.ToLower(stem)
	case darwinStems.MatchString(stem):
		return "darwin"
	case linuxStems.MatchString(stem):
		return "linux"
	case renamedStems[stem] != "":
		return renamedStems[stem]
	}
	return "unknown"
}
