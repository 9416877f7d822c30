{{- $metrics := list . "metrics" }}
{{- $name := print (include "cloudkeel.name" .) "-metrics" }}
{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "cloudkeel.metadata" $metrics | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "cloudkeel.selector" (list . "manager") | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.port }}, targetPort: https}
{{- end }}
{{- with .Values.metrics.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  {{- range . }}
  - {kind: ServiceAccount, namespace: {{ quote .namespace }}, name: {{ quote .name }}}
  {{- end }}
{{- end }}
{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "cloudkeel.metadata" $metrics | nindent 2 }}
    {{- with .Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "cloudkeel.selector" $metrics | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      # The manager signs its own certificate.
      tlsConfig: {insecureSkipVerify: true}
{{- end }}
