{{- with .Values.config.text }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "cloudkeel.metadata" (list $ "config") | nindent 2 }}
data:
  {{ quote $.Values.config.key }}: {{ b64enc . | quote }}
{{- end }}
