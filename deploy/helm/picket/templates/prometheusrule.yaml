{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $without := .without }}
{{- $unknown := .without }}
{{- $groups := list }}
{{- range ($.Files.Get "files/alerts.yml" | fromYaml).groups }}
  {{- $rules := list }}
  {{- range .rules }}
    {{- if not (has .alert $without) }}{{ $rules = append $rules . }}{{ end }}
    {{- $unknown = without $unknown .alert }}
  {{- end }}
  {{- $groups = append $groups (set . "rules" $rules) }}
{{- end }}
{{- with $unknown }}{{ fail (printf "prometheusRule.without: no alert is called %s" (first .)) }}{{ end }}
{{- with .extra }}{{ $groups = append $groups (dict "name" "picket-extra" "rules" .) }}{{ end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: picket
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- merge (include "picket.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}
