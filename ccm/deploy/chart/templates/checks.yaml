{{- /* Mistakes that span values, which a schema could not explain. */ -}}
{{- $v := .Values }}
{{- if and $v.config.secretName $v.config.text }}
{{- fail "set config.secretName or config.text, not both" }}
{{- end }}
{{- if and (has $v.provider (list "azure" "openstack" "rackspace")) (not (include "cloudkeel.configSecret" .)) }}
{{- fail (printf "provider %s needs a cloud config: set config.secretName, or --set-file config.text=FILE" $v.provider) }}
{{- end }}
{{- if and (or $v.metrics.serviceMonitor $v.metrics.alerts $v.metrics.readers) (not $v.metrics.enabled) }}
{{- fail "metrics.serviceMonitor, metrics.alerts and metrics.readers need metrics.enabled=true" }}
{{- end }}
{{- if and $v.csi.enabled (not $v.csi.node.image) }}
{{- fail "csi.enabled needs csi.node.image, built from ccm/deploy/csi-node.Dockerfile" }}
{{- end }}
{{- if and $v.csi.secretNamespaces (ne $v.provider "azure") }}
{{- fail "csi.secretNamespaces is only for provider azure" }}
{{- end }}

{{- /* The roles, probes and mounts follow these values, and would not follow the flags. */ -}}
{{- $instead := dict
  "--cloud-provider" "set provider"
  "--cloud-config" "set config"
  "--secure-port" "set port"
  "--bind-address" "set metrics.enabled"
  "--leader-elect-resource-name" "set leaseName"
  "--leader-elect-resource-namespace" "the lease is in kube-system"
  "--use-service-account-credentials" "the chart's one role covers every controller" }}
{{- range $v.extraArgs }}
{{- $flag := splitList "=" . | first }}
{{- with get $instead $flag }}
{{- fail (printf "remove %s from extraArgs: %s" $flag .) }}
{{- end }}
{{- end }}
