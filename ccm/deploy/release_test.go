//go:build chart

package deploy

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/cloudkeel/cloudkeel/internal/lab"
)

const namespace = metav1.NamespaceSystem

// release is the chart on a real API server. There is no kubelet, so it does a
// kubelet's part in starting a container.
type release struct {
	*testing.T
	*lab.Lab
}

func (r release) helm(args ...string) {
	r.Helper()
	get(run(r.T, "helm", append(args, "--kubeconfig", r.Kubeconfig, "--namespace", namespace)...))(r.T)
}

func (r release) deployment(name string) v1.PodSpec {
	return get(r.Client.AppsV1().Deployments(namespace).Get(r.Context(), name, metav1.GetOptions{}))(r.T).Spec.Template.Spec
}

func (r release) token(account string) string {
	request := &authenticationv1.TokenRequest{}
	return get(r.Client.CoreV1().ServiceAccounts(namespace).CreateToken(r.Context(), account, request, metav1.CreateOptions{}))(r.T).Status.Token
}

// kubeconfig stands for the token that a pod has mounted.
func (r release) kubeconfig(account string) string {
	config := get(clientcmd.LoadFromFile(r.Kubeconfig))(r.T)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Token: r.token(account)}
	return writeFile(r.T, "kubeconfig", string(get(clientcmd.Write(*config))(r.T)))
}

// args returns the arguments of a pod's first container, with each mount path
// moved to a folder that holds its volume.
func (r release) args(pod v1.PodSpec) []string {
	var moves []string
	for _, mount := range pod.Containers[0].VolumeMounts {
		dir := get(os.MkdirTemp("", "mount-"))(r.T) // short enough for a socket
		r.Cleanup(func() { must(r.T, os.RemoveAll(dir)) })
		moves = append(moves, mount.MountPath+"/", dir+"/")
		for _, volume := range pod.Volumes {
			if volume.Name != mount.Name || volume.Secret == nil {
				continue
			}
			for key, data := range get(r.Client.CoreV1().Secrets(namespace).Get(r.Context(), volume.Secret.SecretName, metav1.GetOptions{}))(r.T).Data {
				must(r.T, os.WriteFile(filepath.Join(dir, key), data, 0o600))
			}
		}
	}
	var args []string
	for _, arg := range pod.Containers[0].Args {
		args = append(args, strings.NewReplacer(moves...).Replace(arg))
	}
	return args
}

// launch starts the manager's pod as the chart describes it.
func (r release) launch() lab.Launch {
	pod := r.deployment("cloudkeel-manager")
	flags, kubeconfig := r.args(pod), r.kubeconfig(pod.ServiceAccountName)
	for _, flag := range []string{"kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig"} {
		flags = append(flags, fmt.Sprintf("--%s=%s", flag, kubeconfig))
	}
	return lab.Launch{Binary: binary(), Bare: true, Flags: append(flags, "--bind-address=127.0.0.1")}
}

func binary() string { return cmp.Or(os.Getenv("CCM"), "../../bin/ccm") }
