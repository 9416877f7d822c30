{{- /* Takes (list $ account). */ -}}
{{- define "cloudkeel.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "cloudkeel.metadata" . | nindent 2 }}
  annotations: {{ toJson (first .).Values.serviceAccountAnnotations }}
{{- end }}

{{- /*
A binding to one of the chart's accounts, then its role up to "rules:". With no
namespace, both are cluster-wide. Takes (list $ account role namespace).
*/ -}}
{{- define "cloudkeel.grant" -}}
{{- $ := first . }}
{{- $prefix := include "cloudkeel.name" $ }}
{{- $metadata := dict "name" (print $prefix "-" (index . 2)) "labels" (include "cloudkeel.selector" (slice . 0 2) | fromYaml) }}
{{- $kind := "ClusterRole" }}
{{- with last . }}
{{- $kind = "Role" }}
{{- $_ := set $metadata "namespace" . }}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote $.Release.Namespace }}, name: {{ $prefix }}-{{ index . 1 }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
{{- end }}

{{- /* Takes (list $ account). */ -}}
{{- define "cloudkeel.grantCredentials" -}}
{{- $ := first . }}
{{- $account := last . }}
{{- range $i, $secret := $.Values.credentialSecrets }}
---
{{ include "cloudkeel.grant" (list $ $account (print $account "-credentials-" $i) $secret.namespace) }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote $secret.name }}], verbs: [get]}
{{- end }}
{{- end }}
