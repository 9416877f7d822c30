{{- $provider := .Values.provider -}}
{{ include "cloudkeel.account" (list . "manager") }}
---
{{ include "cloudkeel.grant" (list . "manager" "manager" "") }}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update, patch, delete]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  {{- if not (has $provider (list "rackspace" "vsphere")) }}
  - {apiGroups: [""], resources: [services/status], verbs: [patch]}
  {{- end }}
  {{- if eq $provider "openstack" }}
  # The annotations that name a Service's load balancer, and the cluster's mark.
  - {apiGroups: [""], resources: [services], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  {{- end }}
  {{- if .Values.metrics.enabled }}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
---
{{ include "cloudkeel.grant" (list . "manager" "manager" "kube-system") }}
  # RBAC cannot limit a create to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ quote .Values.leaseName }}], verbs: [get, update]}
  {{- if eq $provider "gce" }}
  # The cluster's ID.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [ingress-uid], verbs: [get]}
  {{- end }}
{{- include "cloudkeel.grantCredentials" (list . "manager") }}
