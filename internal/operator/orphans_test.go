package operator_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cloudkeel/cloudkeel/internal/fakecluster"
	"github.com/cloudkeel/cloudkeel/internal/operator"
	"github.com/cloudkeel/cloudkeel/internal/writegate"
	"github.com/cloudkeel/cloudkeel/providers/driver"
	"github.com/cloudkeel/cloudkeel/providers/memory"
)

// sweep runs --delete, and returns all that it would print.
func (w *world) sweep(names ...string) string {
	report, err := w.session(false).DeleteOrphans(w.Context(), names)
	return fmt.Sprint(report.Table(), "error: ", err)
}

func (w *world) balancers(want int) {
	w.Helper()
	w.equal("load balancers", len(w.cloud.LoadBalancers()), want)
}

func TestAProvenOrphanIsListedAndThenDeleted(t *testing.T) {
	w := newWorld(t, "prod")
	w.serve("kept")
	name := w.abandon(w.serve("lost"))
	report, err := w.session(true).FindOrphans(t.Context())
	w.must(err)
	w.shows(report.Table(), name+" default/lost proven load balancer", "1 proven")
	w.balancers(2)

	w.shows(w.sweep(), name+" default/lost deleted", "error: <nil>")
	w.balancers(1)
	w.shows(w.sweep(), "No orphans.")
}

func TestAnUnprovenOrphanGoesOnlyByName(t *testing.T) {
	marked := func(mark driver.Mark) func(*world) {
		return func(w *world) {
			w.driver = twisted{Driver: w.cloud, footprints: func(all []driver.Footprint) {
				for i := range all {
					all[i].Mark = mark
				}
			}}
		}
	}
	for doubt, spoil := range map[string]func(*world){
		"it bears no cluster's mark":                    marked(driver.Mark{}),
		"is a default name":                             marked(driver.Mark{Cluster: "Kubernetes", Confirmed: true}),
		"only the flags or the config":                  marked(driver.Mark{Cluster: "prod"}),
		"it serves memory://b, which is not a Node":     func(w *world) { w.DeleteNode(w.nodes[1]) },
		"the cluster has no Nodes to show that this is": func(w *world) { w.DeleteNode(w.nodes[0]); w.DeleteNode(w.nodes[1]) },
	} {
		t.Run(doubt, func(t *testing.T) {
			w := newWorld(t, "prod")
			name := w.abandon(w.serve("one"))
			w.abandon(w.serve("two"))
			spoil(w)
			w.shows(w.sweep(), doubt, "2 unproven", "error: <nil>")
			w.balancers(2)
			w.shows(w.sweep(name), "1 deleted. 1 unproven")
			w.balancers(1)
		})
	}
}

func TestAWrongKubeconfigDeletesNothingEvenByName(t *testing.T) {
	for name, nodes := range map[string][]*v1.Node{
		"another cloud":     {fakecluster.Node("x", "other://x")},
		"the same names":    {fakecluster.Node("a", "")},
		"one lost instance": {fakecluster.Node("a", memory.ProviderID("a")), fakecluster.Node("x", memory.ProviderID("x"))},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "prod")
			web := w.serve("web")
			w.Cluster = fakecluster.New(t)
			for _, node := range nodes {
				w.PutNode(node)
			}
			w.shows(w.sweep(), "1 unproven", "nothing was deleted")
			w.shows(w.sweep(string(web.UID)), "check that --kubeconfig and --cloud-config are of one cluster")
			w.balancers(1)
		})
	}
}

func TestAnUnknownNameDeletesNothing(t *testing.T) {
	w := newWorld(t, "prod")
	living, orphan := string(w.serve("kept").UID), w.abandon(w.serve("lost"))
	w.shows(w.sweep(orphan, living), "no orphan is named "+living)
	w.shows(w.sweep(""), "nothing was deleted")
	w.balancers(2)
}

func TestAServiceThatAppearsBeforeTheDeletionKeepsItsLoadBalancer(t *testing.T) {
	w := newWorld(t, "prod")
	web := w.serve("web")
	w.abandon(web)
	w.driver = twisted{Driver: w.cloud, footprints: func(all []driver.Footprint) {
		all[0].Targets = func(ctx context.Context) ([]string, error) { // the last step before deletion
			_, err := w.Client.CoreV1().Services(web.Namespace).Create(ctx, web, metav1.CreateOptions{})
			return nil, err
		}
	}}
	w.shows(w.sweep(), "it now belongs to Service default/web", "1 could not be deleted")
	w.balancers(1)
}

func TestAnOrphanThatStaysIsNotCalledDeleted(t *testing.T) {
	w := newWorld(t, "prod")
	w.abandon(w.serve("web"))
	w.driver = twisted{Driver: w.cloud, footprints: func(all []driver.Footprint) {
		all[0].PlanDeletion = func(context.Context, []*v1.Service) (driver.Plan, error) { return driver.Plan{}, nil }
	}}
	w.shows(w.sweep(), "FAILED", "something else still uses: load balancer")
}

func TestAReadOnlySessionCannotDelete(t *testing.T) {
	w := newWorld(t, "prod")
	w.abandon(w.serve("web"))
	_, err := w.session(true).DeleteOrphans(t.Context(), nil)
	w.shows(fmt.Sprint(err), "read-only")
	w.balancers(1)
}

func TestAReadOnlyClientSendsNoWrite(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the server got a %s", r.Method) }))
	defer server.Close()
	client := kubernetes.NewForConfigOrDie(operator.ReadOnly(&rest.Config{Host: server.URL}))
	if err := client.CoreV1().Nodes().Delete(t.Context(), "a", metav1.DeleteOptions{}); !errors.Is(err, writegate.ErrReadOnly) {
		t.Errorf("got %v", err)
	}
}

func TestProgressShowsTheStage(t *testing.T) {
	w := newWorld(t, "prod")
	var out strings.Builder
	s := w.session(true)
	s.Progress = &operator.Progress{Out: &out}
	_, err := s.Plan(t.Context())
	w.must(err)
	w.equal("output before a tick", out.String(), "")
	s.Progress.Tick()
	w.equal("output", out.String(), "Planning Nodes: 2 of 2\n")
}
