package simtest

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudkeel/cloudkeel/internal/sim"
	"github.com/cloudkeel/cloudkeel/providers/annotation"
	"github.com/cloudkeel/cloudkeel/providers/config"
	"github.com/cloudkeel/cloudkeel/providers/driver"
)

// FuzzProviderID holds a parser of provider IDs to the contract. Volume handles
// and node IDs have the same one.
func FuzzProviderID(f *testing.F, parse func(string) (string, error), seeds ...string) {
	for _, seed := range seeds {
		if _, err := parse(seed); err != nil {
			f.Fatalf("the seed %q is refused: %v", seed, err)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		canonical, err := parse(id)
		if errors.Is(err, driver.ErrNotFound) || errors.Is(err, driver.ErrVolumeNotFound) {
			t.Fatalf("%q is called not found, which only the cloud can say", id)
		}
		if err != nil {
			return
		}
		if again, err := parse(canonical); err != nil || again != canonical {
			t.Errorf("%q gives %q, which gives %q, %v", id, canonical, again, err)
		}
		if strings.Contains(canonical+"/", "/../") {
			t.Errorf("%q gives %q, which would lead a URL elsewhere", id, canonical)
		}
	})
}

// FuzzConfig checks that a decoder names the file in every error, and reads a
// file the same with a byte-order mark and CRLF. The provider's example configs
// join the seeds.
func FuzzConfig[C any](f *testing.F, provider string, decode func(config.File) (C, []string, error), seeds ...string) {
	examples, _ := filepath.Glob("../../examples/config/" + provider + ".*") // the pattern is well-formed
	if len(examples) == 0 {
		f.Fatalf("%s has no example config", provider)
	}
	for _, path := range examples {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		seeds = append(seeds, string(text))
	}
	for _, seed := range seeds {
		f.Add(seed)
	}
	const name = "fuzzed.conf"
	f.Fuzz(func(t *testing.T, text string) {
		file, err := config.Read(name, strings.NewReader(text))
		if err != nil {
			return
		}
		want, _, wantErr := decode(file)
		if wantErr != nil && !strings.Contains(wantErr.Error(), name) {
			t.Errorf("the error does not name the file: %v", wantErr)
		}
		resaved, err := config.Read(name, strings.NewReader("\ufeff"+strings.ReplaceAll(file.Text, "\n", "\r\n")))
		if err != nil || strings.ToValidUTF8(file.Text, "") != file.Text {
			return // it has grown too large, or was never text
		}
		if got, _, err := decode(resaved); (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("saved on Windows, it reads as %+v, %v; before, as %+v, %v", got, err, want, wantErr)
		}
	})
}

// INI returns a decoder of C for FuzzConfig.
func INI[C any](file config.File) (cfg C, warnings []string, err error) {
	warnings, err = file.DecodeINI(&cfg)
	return cfg, warnings, err
}

var referenceRow = regexp.MustCompile("(?m)^\\| `([^`]+)` \\|")

// FuzzAnnotations gives two of a set's annotations any text, on top of each
// Service of the simulator's scenarios. parse must leave the Service as it is,
// and blame only annotations that it has. Names in extra join the set's.
func FuzzAnnotations(f *testing.F, provider string, set *annotation.Set, prefix string, parse func(*v1.Service) error, extra ...string) {
	names := extra
	for _, row := range referenceRow.FindAllStringSubmatch(set.Markdown(), -1) {
		if name := row[1]; strings.Contains(name, "/") {
			names = append(names, name)
		} else {
			names = append(names, prefix+name)
		}
	}
	services := scenarioServices(f, provider)
	values := []string{"true", "30", "a=b, c", "10.0.0.0/8,::1", "*"}
	for i := range names {
		f.Add(uint8(i), uint8(i), values[i%len(values)], uint8(i+1), "")
	}
	f.Fuzz(func(t *testing.T, base, first uint8, firstValue string, second uint8, secondValue string) {
		service := services[int(base)%len(services)].DeepCopy()
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, names[int(second)%len(names)], secondValue)
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, names[int(first)%len(names)], firstValue)
		given := service.DeepCopy()
		err := parse(given)
		if !reflect.DeepEqual(given, service) {
			t.Errorf("parsing changed the Service to %+v", given)
		}
		if bad, ok := errors.AsType[*annotation.Error](err); ok && (bad.Problem == "" || bad.Value != service.Annotations[bad.Name]) {
			t.Errorf("with the annotations %q, the error is: %v", service.Annotations, err)
		}
	})
}

// FuzzParameters gives two of a set's StorageClass parameters any text, on a
// request of any size. Whatever parse refuses must be driver.ErrInvalid, which
// stops the provisioner's retries.
func FuzzParameters(f *testing.F, set *annotation.Set, parse func(driver.VolumeRequest) error) {
	var names []string
	for i, row := range referenceRow.FindAllStringSubmatch(set.Markdown(), -1) {
		names = append(names, strings.ReplaceAll(row[1], "<n>", "1"))
		f.Add(uint32(1), uint8(i), []string{"true", "3000", "a={{ .PVCName }}"}[i%3], uint8(i+1), "")
	}
	f.Fuzz(func(t *testing.T, gibibytes uint32, first uint8, firstValue string, second uint8, secondValue string) {
		req := driver.VolumeRequest{Name: "pvc-1", Size: int64(max(gibibytes, 1)) * driver.GiB, Parameters: map[string]string{}}
		req.Parameters[names[int(second)%len(names)]] = secondValue
		req.Parameters[names[int(first)%len(names)]] = firstValue
		if err := parse(req); err != nil && !errors.Is(err, driver.ErrInvalid) {
			t.Errorf("with the parameters %q, the error is: %v", req.Parameters, err)
		}
	})
}

// scenarioServices returns the Services with what an API server would add.
func scenarioServices(f *testing.F, provider string) (services []*v1.Service) {
	definition, err := sim.Lookup(provider)
	if err != nil {
		f.Fatal(err)
	}
	for _, scenario := range definition.Scenarios {
		for _, service := range scenario.Services {
			service = service.DeepCopy()
			service.UID = "0a1b2c3d-0000-4000-8000-000000000000"
			for i := range service.Spec.Ports {
				service.Spec.Ports[i].NodePort = 30000 + int32(i)
			}
			services = append(services, service)
		}
	}
	return services
}
