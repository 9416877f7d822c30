package vsphere

import (
	"cmp"
	"slices"
	"strings"
)

// snapshot is one vCenter's inventory at one moment. It never changes.
type snapshot struct {
	entities map[reference]*entity
	byUUID   map[biosUUID][]*entity // by the canonical form; copied VMs can share one
	byName   map[string][]*entity
	// unidentified holds the VMs whose UUID vCenter cannot read.
	unidentified []*entity
}

func newSnapshot(entities map[reference]*entity) *snapshot {
	s := &snapshot{entities: entities, byUUID: map[biosUUID][]*entity{}, byName: map[string][]*entity{}}
	for _, e := range entities {
		switch {
		case e.ref.Type != kindVM:
		case e.uuid == "":
			s.unidentified = append(s.unidentified, e)
		default:
			uuid := e.uuid.canonical()
			s.byUUID[uuid] = append(s.byUUID[uuid], e)
			for _, name := range e.names() {
				s.byName[name] = append(s.byName[name], e)
			}
		}
	}
	return s
}

// lineage returns ref and all that stands above it, up to the root folder.
func (s *snapshot) lineage(ref reference) []reference {
	var chain []reference
	for ref != (reference{}) && !slices.Contains(chain, ref) {
		chain = append(chain, ref)
		e := s.entities[ref]
		if e == nil {
			break
		}
		ref = cmp.Or(e.parent, e.vApp)
	}
	return chain
}

// unidentifiedLike returns a VM without a UUID that may be the named Node's.
// vCenter can rename such a VM to the path of its files.
func (s *snapshot) unidentifiedLike(nodeName string) *entity {
	short, _, _ := strings.Cut(strings.ToLower(nodeName), ".")
	for _, e := range s.unidentified {
		if short != "" && (strings.Contains(strings.ToLower(e.name), short) || strings.EqualFold(e.hostName, nodeName)) {
			return e
		}
	}
	return nil
}
