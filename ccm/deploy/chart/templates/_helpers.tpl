{{- define "cloudkeel.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-cloudkeel") (contains "cloudkeel" .Release.Name) -}}
{{ $name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- /* Takes (list $ component). */ -}}
{{- define "cloudkeel.selector" -}}
app.kubernetes.io/name: cloudkeel
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- /* The name, namespace and labels of a component's objects. Takes (list $ component). */ -}}
{{- define "cloudkeel.metadata" -}}
name: {{ include "cloudkeel.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "cloudkeel.selector" . | nindent 2 }}
{{- end }}

{{- define "cloudkeel.configSecret" -}}
{{- if .Values.config.text }}{{ include "cloudkeel.name" . }}-config{{ else }}{{ .Values.config.secretName }}{{ end }}
{{- end }}

{{- define "cloudkeel.cloudArgs" -}}
- --cloud-provider={{ .Values.provider }}
{{- if include "cloudkeel.configSecret" . }}
- --cloud-config=/etc/cloudkeel/{{ .Values.config.key }}
{{- end }}
{{- end }}

{{- /* The whole Secret is mounted, with no subPath, so that rotated credentials reach the pod. */ -}}
{{- define "cloudkeel.configMount" -}}
{{- if include "cloudkeel.configSecret" . -}}
- {name: config, mountPath: /etc/cloudkeel, readOnly: true}
{{- end }}
{{- end }}

{{- define "cloudkeel.configVolume" -}}
{{- with include "cloudkeel.configSecret" . -}}
- name: config
  secret: {secretName: {{ quote . }}, defaultMode: 288} # 0440
{{- end }}
{{- end }}

{{- define "cloudkeel.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- /* The environment and mounts of a container that calls the cloud. */ -}}
{{- define "cloudkeel.cloudAccess" -}}
env:
  {{- toYaml .Values.env | nindent 2 }}
volumeMounts:
  {{- include "cloudkeel.configMount" . | nindent 2 }}
  {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- /*
A Deployment's spec, for pods that must start before any Node is initialised.
It ends in the list of volumes. Takes (list $ component account replicas).
*/ -}}
{{- define "cloudkeel.deploymentSpec" -}}
{{- $ := first . }}
{{- $selector := include "cloudkeel.selector" (slice . 0 2) -}}
replicas: {{ last . }}
# A new pod cannot start beside the old one, which holds the host's port.
strategy:
  rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
selector:
  matchLabels:
    {{- $selector | nindent 4 }}
template:
  metadata:
    labels:
      {{- merge (fromYaml $selector) $.Values.podLabels | toYaml | nindent 6 }}
    annotations:
      cloudkeel.io/config-checksum: {{ sha256sum $.Values.config.text | quote }}
      {{- with $.Values.podAnnotations }}{{ toYaml . | nindent 6 }}{{ end }}
  spec:
    serviceAccountName: {{ include "cloudkeel.name" $ }}-{{ index . 2 }}
    priorityClassName: system-cluster-critical
    # The pod network and the cluster's DNS both wait for initialised Nodes.
    hostNetwork: true
    dnsPolicy: Default
    imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      fsGroup: 65532
      seccompProfile: {type: RuntimeDefault}
    nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $.Values.nodeSelector | toJson }}
    {{- if $.Values.controlPlaneOnly }}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
    {{- end }}
    tolerations:
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
      - {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      - {key: CriticalAddonsOnly, operator: Exists}
      {{- with $.Values.extraTolerations }}{{ toYaml . | nindent 6 }}{{ end }}
    volumes:
      {{- include "cloudkeel.configVolume" $ | nindent 6 }}
      {{- with $.Values.extraVolumes }}{{ toYaml . | nindent 6 }}{{ end }}
{{- end }}
