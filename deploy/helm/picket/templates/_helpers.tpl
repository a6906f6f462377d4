{{/* A DaemonSet's selector cannot change, so this stays as the first manifest had it. */}}
{{- define "picket.labels" -}}
app.kubernetes.io/name: picket
{{- end }}

{{- define "picket.imageName" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "picket.image" -}}
image: {{ include "picket.imageName" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Fails if a selector takes picket's own pod. Patterns with brackets are not looked into. */}}
{{- define "picket.checkSelectors" -}}
{{- $own := dict "namespace" (list .Release.Namespace) "image" (list (include "picket.imageName" .)) "name" (list "picket" "doctor" "untaint" "boot-gate") }}
{{- range $selector := .Values.selectors }}
  {{- $takes := not $selector.labels }}
  {{- range $key, $patterns := pick $selector "namespace" "image" "name" }}
    {{- $matches := false }}
    {{- range $pattern := kindIs "string" $patterns | ternary (list $patterns) $patterns }}
      {{- $regex := regexQuoteMeta $pattern | replace "\\*" ".*" | replace "\\?" "." | printf "^%s$" }}
      {{- range get $own $key }}
        {{- $matches = or $matches (regexMatch $regex .) }}
      {{- end }}
    {{- end }}
    {{- $takes = and $takes $matches }}
  {{- end }}
  {{- if $takes }}
    {{- fail (printf "the selector %s takes picket's own pod, which would wait for itself to start" (toJson $selector)) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "picket.config" -}}
{{- include "picket.checkSelectors" . }}
{{- $config := deepCopy .Values.config }}
{{- $containers := $config.containers | default dict }}
{{- $export := $config.export | default dict }}
{{- range $key := concat (pick $config "policy" "policy_dir" "state_dir" "pin_dir" | keys) (pick $containers "select" "host_root" | keys) (pick $export "sinks" "metrics" | keys) }}
  {{- fail (printf "config may not have %q, which the chart sets: see values.yaml" $key) }}
{{- end }}
{{- $_ := set $containers "host_root" "/proc/1/root" }}
{{- with .Values.selectors }}{{ $_ = set $containers "select" . }}{{ end }}
{{- with .Values.sinks }}{{ $_ = set $export "sinks" . }}{{ end }}
{{- if .Values.metrics.enabled }}
  {{- $_ = set $export "metrics" (printf "0.0.0.0:%d" (int .Values.metrics.port)) }}
{{- end }}
{{- with $export }}{{ $_ = set $config "export" . }}{{ end }}
{{- merge (dict "version" 1 "containers" $containers "policy" .Values.defaultPolicy "policy_dir" "/etc/picket-policies" "pin_dir" "/sys/fs/bpf/picket") $config | toPrettyJson }}
{{- end }}

{{/* Of what a reload cannot change. The boot gate's copy of its settings is made as a pod starts. */}}
{{- define "picket.checksum" -}}
{{- $fixed := omit (include "picket.config" . | fromJson) "policy" "max_kills_per_minute" "max_sandboxes_per_user" }}
{{- if not .Values.bootGate.enabled }}{{ $fixed = omit $fixed "containers" "on_failure" }}{{ end }}
{{- toJson $fixed | sha256sum }}
{{- end }}

{{- define "picket.policies" -}}
{{- $files := deepCopy .Values.policyFiles }}
{{- range $name, $policy := .Values.policies }}
  {{- $_ := set $files (printf "%s.json" $name) (kindIs "string" $policy | ternary $policy (toPrettyJson $policy)) }}
{{- end }}
{{- toYaml $files }}
{{- end }}

{{- define "picket.settingsMounts" -}}
- {name: config, mountPath: /etc/picket, readOnly: true}
- {name: policies, mountPath: /etc/picket-policies, readOnly: true}
{{- range $i, $name := .Values.secrets }}
- {name: secret-{{ $i }}, mountPath: /etc/picket-secrets/{{ $name }}, readOnly: true}
{{- end }}
{{- end }}

{{- define "picket.secretVolumes" -}}
{{- range $i, $name := .Values.secrets }}
- name: secret-{{ $i }}
  secret: {secretName: {{ quote $name }}, defaultMode: 256}
{{- end }}
{{- end }}

{{- define "picket.placement" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with pick .Values "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
{{- range $key, $value := . }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Root, for root's files and sockets, but with no capability. */}}
{{- define "picket.noPrivileges" -}}
runAsUser: 0
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
seccompProfile:
  type: RuntimeDefault
capabilities:
  drop: [ALL]
{{- end }}

{{- define "picket.privileges" -}}
runAsUser: 0
readOnlyRootFilesystem: true
seccompProfile:
  type: RuntimeDefault
# The runtimes' default profiles keep a container out of other processes' /proc.
appArmorProfile:
  type: Unconfined
seLinuxOptions:
  type: spc_t
capabilities:
  drop: [ALL]
  add: [BPF, PERFMON, NET_ADMIN, NET_RAW, SYS_ADMIN, SYS_PTRACE, SYS_CHROOT, DAC_OVERRIDE,
        KILL, CHOWN, FOWNER, SETUID, SETGID, SETPCAP, SYS_NICE, SYS_RESOURCE]
{{- end }}
