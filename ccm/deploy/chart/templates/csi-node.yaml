{{- if .Values.csi.enabled }}
{{- $node := .Values.csi.node }}
{{- range $kind, $driver := include "cloudkeel.csiDrivers" . | fromYaml }}
{{- $component := list $ (print "csi-" $kind "-node") }}
{{- $socketDir := print $node.kubeletDir "/plugins/" $driver.name }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "cloudkeel.metadata" $component | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- include "cloudkeel.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cloudkeel.selector" $component | nindent 8 }}
    spec:
      {{- if $driver.nodeAccount }}
      serviceAccountName: {{ include "cloudkeel.name" $ }}-csi-node
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      priorityClassName: system-node-critical
      # For the metadata service, and so that a mounted share outlives the pod.
      hostNetwork: true
      dnsPolicy: Default
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      securityContext: {runAsUser: 0}
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $node.nodeSelector | toJson }}
      tolerations:
        - operator: Exists
      volumes:
        - {name: socket, hostPath: {path: {{ quote $socketDir }}, type: DirectoryOrCreate}}
        - {name: registration, hostPath: {path: {{ print $node.kubeletDir "/plugins_registry" | quote }}, type: Directory}}
        - {name: kubelet, hostPath: {path: {{ quote $node.kubeletDir }}, type: Directory}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        {{- if $node.mountConfig }}{{ include "cloudkeel.configVolume" $ | nindent 8 }}{{ end }}
      containers:
        - name: ccm
          image: {{ quote $node.image }}
          args:
            - csi
            {{- if $node.mountConfig }}
            {{- include "cloudkeel.cloudArgs" $ | nindent 12 }}
            {{- else }}
            - --cloud-provider={{ $.Values.provider }}
            {{- end }}
            - --driver-name={{ $driver.name }}
            - --mode=node
            - --node-name=$(NODE_NAME)
            - --endpoint=unix:///csi/csi.sock
            {{- with $node.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- with $node.env }}{{ toYaml . | nindent 12 }}{{ end }}
          resources: {{ toJson $node.resources }}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: kubelet, mountPath: {{ quote $node.kubeletDir }}, mountPropagation: Bidirectional}
            - {name: dev, mountPath: /dev}
            {{- if $node.mountConfig }}{{ include "cloudkeel.configMount" $ | nindent 12 }}{{ end }}
        {{- include "cloudkeel.csiLiveness" (list $ $driver.nodePort) | trimPrefix "\n" | nindent 8 }}
        {{- include "cloudkeel.sidecar" (list $ "registrar") | nindent 8 }}
            - {{ print "--kubelet-registration-path=" $socketDir "/csi.sock" | quote }}
{{- end }}
{{- end }}
