# Every optional part, and flags that shorten the scenario's waits.
extraArgs:
  - --node-deletion-grace=0s
  - --instance-cache-age=1s
  - --node-monitor-period=1s
  - --leader-elect-lease-duration=20m
  - --leader-elect-renew-deadline=10m
imagePullSecrets: [{name: registry}]
env: [{name: GOMAXPROCS, value: "2"}]
extraVolumes: [{name: roots, configMap: {name: roots}}]
extraVolumeMounts: [{name: roots, mountPath: /etc/roots}]
podLabels: {team: platform}
podAnnotations: {example.com/owner: platform}
serviceAccountAnnotations: {example.com/role: ccm}
nodeSelector: {pool: system}
extraTolerations: [{key: dedicated, operator: Exists}]
metrics:
  enabled: true
  readers: [{namespace: kube-system, name: prometheus}]
  serviceMonitor: true
  alerts: true
  labels: {release: prometheus}
csi:
  enabled: true
  node:
    image: registry.example.com/cloudkeel-csi-node:v1
    env: [{name: GOMAXPROCS, value: "1"}]
