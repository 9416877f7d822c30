{{- if .Values.metrics.alerts }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "cloudkeel.metadata" (list . "alerts") | nindent 2 }}
    {{- with .Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
