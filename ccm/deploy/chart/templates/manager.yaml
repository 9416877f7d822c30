{{- $manager := list . "manager" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cloudkeel.metadata" $manager | nindent 2 }}
spec:
  {{- include "cloudkeel.deploymentSpec" (list . "manager" "manager" .Values.replicas) | nindent 2 }}
      containers:
        - name: ccm
          image: {{ quote .Values.image }}
          args:
            {{- include "cloudkeel.cloudArgs" . | nindent 12 }}
            - {{ print "--cluster-name=" .Values.clusterName | quote }}
            {{- with .Values.clusterCIDR }}
            - {{ print "--cluster-cidr=" . | quote }}
            {{- end }}
            - {{ print "--leader-elect-resource-name=" .Values.leaseName | quote }}
            - --secure-port={{ .Values.port }}
            - --bind-address={{ ternary "0.0.0.0" "127.0.0.1" .Values.metrics.enabled }}
            # Callers show tokens, so the cluster's client CA need not be read.
            - --authentication-skip-lookup
            {{- with .Values.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
          # Nothing listens until the API server is healthy.
          startupProbe:
            httpGet: &health {scheme: HTTPS, host: 127.0.0.1, port: https, path: /healthz}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: *health
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          {{- include "cloudkeel.confined" . | nindent 10 }}
          {{- include "cloudkeel.cloudAccess" . | nindent 10 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cloudkeel.metadata" $manager | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "cloudkeel.selector" $manager | nindent 6 }}
