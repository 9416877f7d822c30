{{- if .Values.csi.enabled }}
{{- range $kind, $driver := include "cloudkeel.csiDrivers" . | fromYaml }}
{{- $component := print "csi-" $kind "-controller" }}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: {{ $driver.name }}
spec:
  attachRequired: {{ $driver.attaches }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cloudkeel.metadata" (list $ $component) | nindent 2 }}
spec:
  # One replica: each sidecar elects its own leader, so two could both be active.
  {{- include "cloudkeel.deploymentSpec" (list $ $component "csi-controller" 1) | nindent 2 }}
        - {name: socket, emptyDir: {}}
      containers:
        - name: ccm
          image: {{ quote $.Values.image }}
          args:
            - csi
            {{- include "cloudkeel.cloudArgs" $ | nindent 12 }}
            - --driver-name={{ $driver.name }}
            - --mode=controller
            - --endpoint=unix:///csi/csi.sock
            {{- with $.Values.csi.controller.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          resources: {{ toJson $.Values.csi.controller.resources }}
          {{- include "cloudkeel.confined" $ | nindent 10 }}
          {{- include "cloudkeel.cloudAccess" $ | nindent 10 }}
            - {name: socket, mountPath: /csi}
        {{- include "cloudkeel.csiLiveness" (list $ $driver.controllerPort) | trimPrefix "\n" | nindent 8 }}
        {{- include "cloudkeel.sidecar" (list $ "provisioner") | nindent 8 }}
            - --leader-election
            - --timeout=5m
            - --extra-create-metadata
        {{- if $driver.attaches }}
            - --default-fstype=ext4
        {{- include "cloudkeel.sidecar" (list $ "attacher") | nindent 8 }}
            - --leader-election
            - --timeout=5m
        {{- end }}
        {{- if $driver.expands }}
        {{- include "cloudkeel.sidecar" (list $ "resizer") | nindent 8 }}
            - --leader-election
            - --timeout=5m
            - --handle-volume-inuse-error=false
        {{- end }}
{{- end }}
{{- end }}
