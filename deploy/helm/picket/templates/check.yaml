{{- define "picket.checkMetadata" -}}
namespace: {{ .Release.Namespace }}
labels:
  app.kubernetes.io/name: picket-check
annotations:
  helm.sh/hook: pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  helm.sh/hook-output-log-policy: hook-failed
{{- end }}
{{- if .Values.check.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: picket-check-config
  {{- include "picket.checkMetadata" . | nindent 2 }}
data:
  config.json: |
    {{- include "picket.config" . | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: picket-check-policies
  {{- include "picket.checkMetadata" . | nindent 2 }}
data:
  {{- include "picket.policies" . | nindent 2 }}
---
apiVersion: v1
kind: Pod
metadata:
  name: picket-check
  {{- include "picket.checkMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  restartPolicy: Never
  {{- /* Not the DaemonSet's tolerations, with which it could land on a node that is down. */}}
  {{- include "picket.placement" (dict "Values" (omit .Values "tolerations")) | nindent 2 }}
  {{- with .Values.check.tolerations }}
  tolerations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: check
      {{- include "picket.image" . | nindent 6 }}
      command: [picket, daemon, --check, --config, /etc/picket/config.json]
      {{- with .Values.env }}
      env:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        {{- include "picket.noPrivileges" . | nindent 8 }}
      volumeMounts:
        {{- include "picket.settingsMounts" . | nindent 8 }}
  volumes:
    - name: config
      configMap: {name: picket-check-config}
    - name: policies
      configMap: {name: picket-check-policies}
    {{- include "picket.secretVolumes" . | indent 4 | trimPrefix "    " }}
{{- end }}
