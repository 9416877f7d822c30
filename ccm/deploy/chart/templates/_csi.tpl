{{- /* The provider's CSI drivers, by the word that tells their objects apart. */ -}}
{{- define "cloudkeel.csiDrivers" -}}
{{- $disks := dict
  "aws" "ebs.csi.aws.com"
  "azure" "disk.csi.azure.com"
  "gce" "pd.csi.storage.gke.io"
  "openstack" "cinder.csi.openstack.org"
  "rackspace" "cbs.csi.rackspace.com"
  "vsphere" "csi.vsphere.vmware.com" -}}
disk:
  name: {{ get $disks .Values.provider }}
  attaches: true
  expands: {{ ne .Values.provider "rackspace" }}
  nodeAccount: {{ eq .Values.provider "vsphere" }}
  controllerPort: {{ .Values.csi.healthPort }}
  nodePort: {{ add .Values.csi.healthPort 1 }}
{{- if eq .Values.provider "azure" }}
file:
  name: file.csi.azure.com
  attaches: false
  expands: true
  nodeAccount: {{ not (empty .Values.csi.secretNamespaces) }}
  controllerPort: {{ add .Values.csi.healthPort 2 }}
  nodePort: {{ add .Values.csi.healthPort 3 }}
{{- end }}
{{- end }}

{{- /* A sidecar, up to its own arguments. Takes (list $ name). */ -}}
{{- define "cloudkeel.sidecar" -}}
{{- $sidecars := (first .).Values.csi.sidecars -}}
- name: {{ last . | kebabcase }}
  image: {{ get $sidecars (last .) | quote }}
  resources: {{ toJson $sidecars.resources }}
  {{- include "cloudkeel.confined" . | nindent 2 }}
  volumeMounts:
    - {name: socket, mountPath: /csi}
    {{- if eq (last .) "registrar" }}
    - {name: registration, mountPath: /registration}
    {{- end }}
  args:
    - --csi-address=/csi/csi.sock
{{- end }}

{{- /* Ends the driver's container, and adds the sidecar that answers its probe. Takes (list $ port). */ -}}
{{- define "cloudkeel.csiLiveness" }}
  ports:
    - {name: health, containerPort: {{ last . }}}
  livenessProbe:
    httpGet: {host: 127.0.0.1, port: health, path: /healthz}
    initialDelaySeconds: 30
    timeoutSeconds: 5
    failureThreshold: 6
{{ include "cloudkeel.sidecar" (list (first .) "livenessProbe") }}
    - --http-endpoint=127.0.0.1:{{ last . }}
{{- end }}
