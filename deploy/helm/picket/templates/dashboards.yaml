{{- with .Values.dashboards }}
{{- if .enabled }}
{{- range $path, $_ := $.Files.Glob "files/grafana/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: picket-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace }}
  labels:
    {{- merge (include "picket.labels" $ | fromYaml) $.Values.dashboards.labels | toYaml | nindent 4 }}
  annotations:
    {{- toYaml $.Values.dashboards.annotations | nindent 4 }}
data:
  picket-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
