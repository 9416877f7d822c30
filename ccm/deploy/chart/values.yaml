# Required: aws, azure, gce, openstack, rackspace or vsphere.
provider: ""
# Required: where you pushed the result of `make image`, with its tag or digest.
image: ""
imagePullSecrets: []

# The cloud config. Set secretName or text; aws and gce may need neither.
config:
  # A Secret of yours in the release's namespace. All its keys appear in /etc/cloudkeel.
  secretName: ""
  # The file itself, for a Secret that the chart makes: --set-file config.text=FILE.
  text: ""
  key: cloud.conf
# The Secrets that a vSphere config names, each as {namespace, name}.
credentialSecrets: []

# To take over from another manager, keep its values of these three.
clusterName: kubernetes
# The pods' address range. Without it, routes are off.
clusterCIDR: ""
leaseName: cloud-controller-manager

# Further flags of the manager, such as --load-balancer-drift=report.
extraArgs: []
# Each replica needs a Node of its own, because it listens on the host's port.
replicas: 2
port: 10258
resources:
  requests: {cpu: 100m, memory: 128Mi}

# The rest of this block applies to the manager and to the CSI controller.
env: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}
serviceAccountAnnotations: {}
controlPlaneOnly: true
nodeSelector: {}
extraTolerations: []

metrics:
  # Listens on the Node's addresses, where otherwise it is loopback only, and adds a Service.
  enabled: false
  # Service accounts that may read /metrics, each as {namespace, name}.
  readers: []
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # The labels by which your Prometheus selects those two.
  labels: {}

csi:
  enabled: false
  # The first of up to four loopback ports on the host, for liveness probes.
  healthPort: 9808
  # Where Azure File may keep its accounts' keys; "*" is everywhere. Every Node
  # can then read every Secret there.
  secretNamespaces: []
  controller:
    extraArgs: []
    resources:
      requests: {cpu: 20m, memory: 64Mi}
  node:
    # Required: the image built from ccm/deploy/csi-node.Dockerfile.
    image: ""
    kubeletDir: /var/lib/kubelet
    # Gives every Node the cloud config, with any credentials in it.
    mountConfig: false
    extraArgs: []
    env: []
    nodeSelector: {}
    resources:
      requests: {cpu: 10m, memory: 64Mi}
  sidecars:
    provisioner: registry.k8s.io/sig-storage/csi-provisioner:v5.3.0
    attacher: registry.k8s.io/sig-storage/csi-attacher:v4.10.0
    resizer: registry.k8s.io/sig-storage/csi-resizer:v1.14.0
    registrar: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.15.0
    livenessProbe: registry.k8s.io/sig-storage/livenessprobe:v2.17.0
    resources:
      requests: {cpu: 10m, memory: 32Mi}
