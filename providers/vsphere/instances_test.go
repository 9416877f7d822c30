package vsphere

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/internal/sim/simtest"
	vcsim "github.com/cloudkeel/cloudkeel/internal/sim/vsphere"
)

func inFolder(vm *vcsim.VM)          { vm.Folder = vcsim.Folder }
func inOtherDatacenter(vm *vcsim.VM) { vm.Host = vcsim.OtherHost }
func withoutGuestData(vm *vcsim.VM)  { vm.HostName, vm.NICs = "", nil }

func TestAddressesAndTypeByProviderIDEqualThoseByNameInAnyFolder(t *testing.T) {
	r := newRig(t)
	instances, _ := r.Provider.Instances()
	for n, place := range []func(*vcsim.VM){func(*vcsim.VM) {}, inFolder, inOtherDatacenter} {
		m := add(r.Server, n+1, "worker-"+string(rune('a'+n)), place)
		byName, err := instances.NodeAddresses(r.Context(), types.NodeName(m.NodeName))
		r.Must(err)
		byID, err := instances.NodeAddressesByProviderID(r.Context(), m.ProviderID)
		r.Must(err)
		r.Equal("number of addresses", len(byName), 3)
		r.Equal("addresses by provider ID", byID, byName)

		typeByName, err := instances.InstanceType(r.Context(), types.NodeName(m.NodeName))
		r.Must(err)
		typeByID, err := instances.InstanceTypeByProviderID(r.Context(), m.ProviderID)
		r.Must(err)
		r.Equal("types", []string{typeByName, typeByID}, []string{"vsphere-vm.cpu-4.mem-7gb.os-ubuntu", "vsphere-vm.cpu-4.mem-7gb.os-ubuntu"})
	}
}

func TestAVMIsFoundByEachOfItsNames(t *testing.T) {
	r := newRig(t)
	add(r.Server, 1, "other")
	const uuid, swapped = "01020304-0506-0708-090a-0b0c0d0e0f10", "04030201-0605-0807-090A-0B0C0D0E0F10"
	m := add(r.Server, 2, "Worker.Example.com", func(vm *vcsim.VM) { vm.UUID = uuid })
	for name, systemUUID := range map[string]string{"straight": uuid, "swapped": swapped, "worker.example.com": "not-a-uuid", "10.0.0.2": ""} {
		r.later()
		r.Equal("provider ID of "+name, r.Metadata(newNode(name, systemUUID)).ProviderID, m.ProviderID)
	}
	r.Equal("provider ID when the system UUID is no VM's", r.Metadata(newNode("10.0.0.2", missingID[len(scheme):])).ProviderID, m.ProviderID)
	for _, id := range []string{scheme + swapped, uuid, scheme + uuid + " "} {
		r.later()
		metadata := r.Metadata(fakecluster.Node("any", id))
		r.Equal("provider ID and host name", []string{metadata.ProviderID, metadata.NodeAddresses[0].Address}, []string{id, "Worker.Example.com"})
	}
	r.metadataFails(newNode("display-2", ""), "not found")
}

func TestOnlyTheConfiguredDatacentersAreSearched(t *testing.T) {
	server := startVCenter(t)
	inside, outside := add(server, 1, "inside", inOtherDatacenter), add(server, 2, "outside")
	for _, datacenter := range []string{vcsim.OtherDatacenter, "/" + vcsim.OtherDatacenter, server.Reference(vcsim.OtherDatacenter)} {
		r := rigOn(t, server, account+server.Section("a")+"datacenters = "+datacenter)
		r.Equal("provider ID", r.Metadata(nodeOf(inside)).ProviderID, inside.ProviderID)
		r.metadataFails(newNode(outside.NodeName, ""), "not found")
		r.Join(inside)
		r.kept(r.Join(outside), "outside the configured datacenters")
	}
}

func TestAMisnamedDatacenterIsAnErrorAndDeletesNothing(t *testing.T) {
	r := newRig(t, "datacenters = DC0, Atlantis")
	r.Join(add(r.Server, 1, "w1"))
	r.kept(r.Cluster.PutNode(fakecluster.Node("w2", missingID)), "Atlantis")
}

func TestTwoEntriesForOneServerDoNotMakeAVMAmbiguous(t *testing.T) {
	server := startVCenter(t)
	r := rigOn(t, server, account+server.Section("a")+server.Section("b"))
	m := add(server, 1, "w1")
	r.Equal("provider ID", r.Metadata(newNode("w1", "")).ProviderID, m.ProviderID)
}

func TestAnInaccessibleVMKeepsItsNodeUntilItIsDestroyed(t *testing.T) {
	r := newRig(t)
	r.Join(add(r.Server, 1, "w1"))
	m := add(r.Server, 2, "w2")
	node := r.Join(m)
	r.Metadata(node)

	r.Edit(m.ProviderID, func(vm *vcsim.VM) { vm.Inaccessible = true })
	r.Equal("fate while inaccessible", r.fate(node), "exists")
	r.Server.Restart()
	r.Equal("fate after vCenter restarts", r.fate(node), "exists")

	r.Edit(m.ProviderID, func(vm *vcsim.VM) { vm.Name = "%2fvmfs%2fvolumes%2f5f%2fw2%2fw2.vmx" })
	r.Rig.Restart()
	r.kept(node, "inaccessible")

	r.Terminate(m)
	r.Equal("fate once destroyed", r.fate(node), "deleted")
}

func TestAReplacedVMsNewNodeGetsTheNewUUID(t *testing.T) {
	for _, systemUUID := range []bool{true, false} {
		r := newRig(t)
		old := add(r.Server, 1, "w1")
		for n := range 20 { // enough for a listing, which must not answer for the new VM
			r.Cluster.PutNode(nodeOf(add(r.Server, 10+n, "other-"+string(rune('a'+n)))))
		}
		node := r.Cluster.PutNode(nodeOf(old))
		r.Equal("first provider ID", r.Metadata(node).ProviderID, old.ProviderID)

		r.Terminate(old)
		replacement := add(r.Server, 2, "w1")
		if !systemUUID {
			replacement.SystemUUID = ""
			r.later()
		}
		metadata := r.Metadata(nodeOf(replacement))
		r.Equal("second provider ID", metadata.ProviderID, replacement.ProviderID)
		r.Equal("address", metadata.NodeAddresses[1].Address, "10.0.0.2")
	}
}

func TestANodeThatRegistersBeforeItsGuestReportsIsKeptAndLaterInitialised(t *testing.T) {
	r := newRig(t)
	r.Join(add(r.Server, 1, "w1"))
	m := add(r.Server, 2, "w2", withoutGuestData)
	r.kept(newNode("w2", ""))
	r.Equal("fate", r.fate(nodeOf(m)), "exists")
	r.metadataFails(nodeOf(m), "no host name")

	r.Edit(m.ProviderID, func(vm *vcsim.VM) {
		vm.HostName, vm.NICs = "w2", []vcsim.NIC{{Network: vcsim.FrontNetwork, IPs: []string{"10.0.0.2"}}}
	})
	r.Clock.Step(secondLookAge)
	r.Equal("addresses", describe(r.Metadata(nodeOf(m)).NodeAddresses), "Hostname=w2 InternalIP=10.0.0.2 ExternalIP=10.0.0.2")
}

func TestTheSystemUUIDDecidesBetweenNamesakesAndNothingElseDoes(t *testing.T) {
	r := newRig(t)
	first, second := add(r.Server, 1, "master0"), add(r.Server, 2, "master0", inFolder)
	r.Equal("first", r.Metadata(nodeOf(first)).ProviderID, first.ProviderID)
	r.Equal("second", r.Metadata(nodeOf(second)).ProviderID, second.ProviderID)
	r.metadataFails(newNode("master0", ""), "ambiguous", "display-1", "display-2")
}

func TestACopiedVMWithTheSameUUIDIsNotMistakenForTheNodes(t *testing.T) {
	r := newRig(t)
	m := add(r.Server, 5, "w1")
	asCopy := func(vm *vcsim.VM) { vm.UUID = m.SystemUUID }
	add(r.Server, 1, "w1", asCopy, func(vm *vcsim.VM) { vm.Off = true })
	add(r.Server, 2, "clone", asCopy)
	node := r.Join(m)
	r.Equal("address", r.Metadata(node).NodeAddresses[1].Address, "10.0.0.5")
	shutdown, err := r.Instances().InstanceShutdown(r.Context(), node)
	r.Must(err)
	r.Equal("shut down", shutdown, false)

	add(r.Server, 3, "w1", asCopy)
	r.Equal("fate", r.fate(node), "exists")
	r.metadataFails(node, "BIOS UUID is ambiguous")
}

func TestAGuestThatStopsReportingItsCardKeepsItsNodeAndAddresses(t *testing.T) {
	r := newRig(t)
	r.Join(add(r.Server, 1, "w1"))
	m := add(r.Server, 2, "w2")
	node := r.Join(m)
	r.Metadata(node)
	for _, nics := range [][]vcsim.NIC{{{IPs: []string{"100.64.0.1"}}, {IPs: []string{"100.64.0.2"}}}, nil} {
		r.Edit(m.ProviderID, func(vm *vcsim.VM) { vm.NICs = nics })
		r.Equal("fate", r.fate(node), "exists")
		r.metadataFails(node, "no virtual network card", "exclude-nics")
		instances, _ := r.Provider.Instances()
		_, err := instances.NodeAddressesByProviderID(r.Context(), m.ProviderID)
		simtest.Fails(t, err, "no virtual network card")
	}
}

func TestAMalformedProviderIDIsNamedAndDeletesNothing(t *testing.T) {
	r := newRig(t)
	r.Join(add(r.Server, 1, "worker-1"))
	for _, id := range []string{"vsphere://worker-1", "aws:///us-east-1a/i-0123"} {
		r.kept(fakecluster.Node("worker-1", id), id, "malformed")
	}
}

func TestAWrongPasswordOrAnOutageIsNeverAbsence(t *testing.T) {
	r := newRig(t)
	r.Join(add(r.Server, 1, "w1"))
	node := fakecluster.Node("gone", missingID)

	end := r.Rig.Kit.Inject(sim.Always(sim.Failed))
	r.kept(node, "vCenter a", "502")
	end()
	end = r.Rig.Kit.Inject(sim.Always(sim.Failed, "FindAllByUuid"))
	r.kept(node, "502")
	end()
	r.Equal("fate when all is well", r.fate(node), "deleted")

	r.SetPassword("another")
	r.EndSessions()
	r.kept(node, "rejected")
}

func TestASuddenlyEmptyInventoryDeletesNothing(t *testing.T) {
	r := newRig(t)
	m := add(r.Server, 1, "w1")
	node := r.Join(m)
	r.Metadata(node)
	r.Terminate(m) // just how a withdrawn permission looks
	r.kept(node, "permissions")
}

func TestSkipNodeDeletionKeepsANodeWhoseVMIsGone(t *testing.T) {
	t.Setenv("SKIP_NODE_DELETION", "")
	r := newRig(t)
	r.Join(add(r.Server, 1, "w1"))
	r.kept(fakecluster.Node("gone", missingID), "turned off")
}

func TestConfiguredLabelsReachANewNode(t *testing.T) {
	r := newRig(t, "[Nodes]", "labels = example.com/site=north, example.com/vm=")
	r.Equal("labels", r.Metadata(nodeOf(r.Launch())).AdditionalLabels, map[string]string{"example.com/site": "north", "example.com/vm": ""})
}

func TestSystemNamesAreUpstreams(t *testing.T) {
	for guestID, want := range map[string]string{
		"ubuntu64Guest": "ubuntu", "rhel9_64Guest": "rhel9", "centos64Guest": "centos64", "centosGuest": "centos", "sles64Guest": "sles64",
		"otherGuest64": "other", "other3xLinux64Guest": "linux", "vmwarePhoton64Guest": "photon", "darwin16_64Guest": "darwin",
		"windows9Server64Guest": "win10server", "winXPPro64Guest": "winxppro", "oracleLinux7_64Guest": "oracleLinux7", "vmkernel65Guest": "vmkernel65",
		"debian11_64Guest": "unknown", "centos8_64Guest": "unknown", "other4xLinux64Guest": "unknown", "rockylinux_64Guest": "unknown",
		"windows2019srv_64Guest": "unknown", "": "unknown",
	} {
		if got := osName(guestID); got != want {
			t.Errorf("osName(%q) = %q, want %q", guestID, got, want)
		}
	}
}
