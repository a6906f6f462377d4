{{- if .Values.serviceMonitor.enabled -}}
{{- if not .Values.metrics.enabled }}{{ fail "serviceMonitor needs metrics.enabled" }}{{ end -}}
# Its name becomes the job's, which the alert PicketMonitorDown relies on.
apiVersion: v1
kind: Service
metadata:
  name: picket
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "picket.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A pod that is not ready must show as down, and not vanish.
  publishNotReadyAddresses: true
  selector:
    {{- include "picket.labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: picket
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (include "picket.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "picket.labels" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # The dashboards and the alerts name a host by its instance.
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
{{- end }}
