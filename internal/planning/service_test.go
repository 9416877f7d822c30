package planning_test

import (
	"errors"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudkeel/cloudkeel/internal/planning"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
)

func TestOnlyAServiceThatNamesNoRangeAdmitsEveryone(t *testing.T) {
	set := annotation.NewSet("example.com/")
	sources := planning.Sources{Key: set.List("ranges", "")}
	for _, c := range []struct {
		annotated  string
		spec, want []string
	}{
		{want: []string{"0.0.0.0/0"}},
		{annotated: "192.0.2.7/24, ::/0, 10.0.0.0/8", want: []string{"10.0.0.0/8", "192.0.2.0/24"}},
		{annotated: "nonsense", spec: []string{" 10.0.0.0/8"}, want: []string{"10.0.0.0/8"}},
		{annotated: ","},
		{annotated: "::/0"},
		{annotated: "10.0.0.0/8,10.0.0.1"},
		{annotated: "10.0.0.0/8", spec: []string{""}},
	} {
		service := &v1.Service{Spec: v1.ServiceSpec{LoadBalancerSourceRanges: c.spec}}
		service.Annotations = map[string]string{sources.Key.Name(): c.annotated}
		got, err := sources.Read(set.Read(service.Annotations), service)
		_, blamesAnnotation := errors.AsType[*annotation.Error](err)
		if !slices.Equal(got, c.want) || (err == nil) != (c.want != nil) || blamesAnnotation != (c.want == nil && c.spec == nil) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
