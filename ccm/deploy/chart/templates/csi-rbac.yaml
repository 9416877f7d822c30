{{- if .Values.csi.enabled }}
{{ include "cloudkeel.account" (list . "csi-controller") }}
---
{{ include "cloudkeel.grant" (list . "csi-controller" "csi-controller" "") }}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch, patch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments/status], verbs: [patch]}
---
{{ include "cloudkeel.grant" (list . "csi-controller" "csi-controller" .Release.Namespace) }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames:
      {{- range include "cloudkeel.csiDrivers" . | fromYaml }}
      {{- $lease := replace "." "-" .name }}
      - {{ $lease }}
      - external-attacher-leader-{{ $lease }}
      - external-resizer-{{ $lease }}
      {{- end }}
{{- include "cloudkeel.grantCredentials" (list . "csi-controller") }}

{{- if or (eq .Values.provider "vsphere") .Values.csi.secretNamespaces }}
---
# It has none of serviceAccountAnnotations, which could give every Node a cloud identity.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "cloudkeel.metadata" (list . "csi-node") | nindent 2 }}
{{- end }}
{{- if eq .Values.provider "vsphere" }}
---
{{ include "cloudkeel.grant" (list . "csi-node" "csi-node" "") }}
  # A node learns its zone from its Node.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
{{- end }}
{{- range .Values.csi.secretNamespaces }}
{{- $namespace := ternary "" . (eq . "*") }}
---
{{ include "cloudkeel.grant" (list $ "csi-controller" "csi-controller-keys" $namespace) }}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create]}
---
{{ include "cloudkeel.grant" (list $ "csi-node" "csi-node-keys" $namespace) }}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- end }}
{{- end }}
