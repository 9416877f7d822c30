package syncednodes

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	servicecontroller "k8s.io/cloud-provider/controllers/service"
	fakecloud "k8s.io/cloud-provider/fake"
	"k8s.io/component-base/featuregate"
	controllermetrics "k8s.io/component-base/metrics/prometheus/controllers"
)

func TestOnlyDeletedServicesAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := func(name string) *v1.Service {
			return &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer}}
		}
		client := fake.NewClientset(service("kept"), service("deleted"))
		factory := informers.NewSharedInformerFactory(client, 0)
		core := factory.Core().V1()
		stock, err := servicecontroller.New(&fakecloud.Cloud{}, client, core.Services(), core.Nodes(), "kubernetes", featuregate.NewFeatureGate())
		if err != nil {
			t.Fatal(err)
		}
		record, found := Of(stock)
		if !found {
			t.Fatal("the stock controller's fields have changed; see whether it still leaks")
		}
		expect := func(when string, want ...string) {
			time.Sleep(time.Second) // of the bubble's clock
			record.mu.Lock()
			defer record.mu.Unlock()
			if got := slices.Sorted(maps.Keys(*record.nodes)); !slices.Equal(got, want) {
				t.Errorf("%s the controller remembers %q, want %q", when, got, want)
			}
		}
		factory.Start(t.Context().Done())
		go stock.Run(t.Context(), 1, controllermetrics.NewControllerManagerMetrics("test"))
		expect("at first", "shop/deleted", "shop/kept")

		if err := client.CoreV1().Services("shop").Delete(t.Context(), "deleted", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		expect("left to itself", "shop/deleted", "shop/kept")
		record.Prune(core.Services().Lister())
		expect("after pruning", "shop/kept")
	})
}
