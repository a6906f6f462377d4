apiVersion: v1
kind: ConfigMap
metadata:
  name: picket-config
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "picket.labels" . | nindent 4 }}
data:
  config.json: |
    {{- include "picket.config" . | nindent 4 }}
---
# The annotation picket.policy: NAME gives a pod the policy NAME.json.
apiVersion: v1
kind: ConfigMap
metadata:
  name: picket-policies
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "picket.labels" . | nindent 4 }}
data:
  {{- include "picket.policies" . | nindent 2 }}
