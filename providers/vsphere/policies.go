package vsphere

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/pbm"
	pbmmethods "github.com/vmware/govmomi/pbm/methods"
	pbmtypes "github.com/vmware/govmomi/pbm/types"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/cloudkeel/cloudkeel/internal/slicesx"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// policy is a storage policy, or a request for one by either field.
type policy struct{ id, name string }

func (p policy) String() string { return fmt.Sprintf("storage policy %q", cmp.Or(p.name, p.id)) }

func profileOf(policyID string) []types.BaseVirtualMachineProfileSpec {
	if policyID == "" {
		return nil
	}
	return []types.BaseVirtualMachineProfileSpec{&types.VirtualMachineDefinedProfileSpec{ProfileId: policyID}}
}

func (vc *vCenter) withPolicies(ctx context.Context, act func(*pbm.Client) error) error {
	return vc.call(ctx, func(client *vim25.Client) error {
		rt := vc.service(client, pbm.Path, pbm.Namespace)
		if vc.policyService.Load() == nil {
			content, err := pbmmethods.PbmRetrieveServiceContent(ctx, rt, &pbmtypes.PbmRetrieveServiceContent{This: pbm.ServiceInstance})
			if err != nil {
				return err
			}
			vc.policyService.Store(&content.Returnval)
		}
		return act(&pbm.Client{RoundTripper: rt, ServiceContent: *vc.policyService.Load()})
	})
}

// findPolicy fills in the other field. No request gives no policy.
func (vc *vCenter) findPolicy(ctx context.Context, wanted policy) (policy, error) {
	if wanted == (policy{}) {
		return wanted, nil
	}
	var profiles []pbmtypes.BasePbmProfile
	err := vc.withPolicies(ctx, func(api *pbm.Client) error {
		storage := pbmtypes.PbmProfileResourceType{ResourceType: string(pbmtypes.PbmProfileResourceTypeEnumSTORAGE)}
		ids, err := api.QueryProfile(ctx, storage, string(pbmtypes.PbmProfileCategoryEnumREQUIREMENT))
		if len(ids) > 0 {
			profiles, err = api.RetrieveContent(ctx, ids)
		}
		return err
	})
	if err != nil {
		return policy{}, err
	}
	for _, profile := range profiles {
		p := policy{profile.GetPbmProfile().ProfileId.UniqueId, profile.GetPbmProfile().Name}
		if p == (policy{cmp.Or(wanted.id, p.id), cmp.Or(wanted.name, p.name)}) {
			return p, nil
		}
	}
	return policy{}, vc.blame(fmt.Errorf("%w: there is no %s", driver.ErrInvalid, wanted))
}

// objections returns vCenter's reasons against each datastore that does not
// meet the policy.
func (vc *vCenter) objections(ctx context.Context, p policy, stores []datastore) (map[reference]string, error) {
	if p.id == "" || len(stores) == 0 { // no hubs would mean all
		return nil, nil
	}
	against := map[reference]string{}
	hubs := slicesx.Map(stores, func(s datastore) pbmtypes.PbmPlacementHub {
		against[s.Self] = "vCenter gives no verdict"
		return pbmtypes.PbmPlacementHub{HubType: s.Self.Type, HubId: s.Self.Value}
	})
	return against, vc.withPolicies(ctx, func(api *pbm.Client) error {
		verdicts, err := api.CheckRequirements(ctx, hubs, nil, []pbmtypes.BasePbmPlacementRequirement{
			&pbmtypes.PbmPlacementCapabilityProfileRequirement{ProfileId: pbmtypes.PbmProfileId{UniqueId: p.id}},
		})
		for _, verdict := range verdicts {
			ref := reference{Type: "Datastore", Value: verdict.Hub.HubId}
			if delete(against, ref); len(verdict.Error) > 0 {
				against[ref] = strings.Join(slicesx.Map(verdict.Error, reasonOf), ", ")
			}
		}
		return err
	})
}

func reasonOf(f types.LocalizedMethodFault) string {
	return cmp.Or(f.LocalizedMessage, strings.TrimPrefix(fmt.Sprintf("%T", f.Fault), "*types."))
}

// policyID returns that of the disk's present policy, or "".
func (k disk) policyID(ctx context.Context) (id string, err error) {
	err = k.vCenter.withPolicies(ctx, func(api *pbm.Client) error {
		ids, err := api.QueryAssociatedProfile(ctx, pbmtypes.PbmServerObjectRef{ObjectType: string(pbmtypes.PbmObjectTypeVirtualDiskUUID), Key: k.Id.Id})
		if len(ids) > 0 {
			id = ids[0].UniqueId
		}
		return err
	})
	return id, err
}
