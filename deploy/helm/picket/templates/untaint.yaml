{{- if .Values.startupTaint.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: picket
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "picket.labels" . | nindent 4 }}
automountServiceAccountToken: false
---
# RBAC can only grant all changes to all nodes. This narrows that to one taint of the pod's own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: picket-untaint
  labels:
    {{- include "picket.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: picket
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:picket'
  validations:
    - message: picket may change only the node that its pod is on
      expression: >-
        request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
    - message: picket may only remove its own taint
      expression: >-
        object.spec.?taints.orValue([]) ==
          oldObject.spec.?taints.orValue([]).filter(t, t.key != '{{ .Values.startupTaint.key }}') &&
        [[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]].all(pair,
          ['metadata', 'spec'].all(part, pair[0][part].all(key,
            key in ['taints', 'managedFields'] ||
            key in pair[1][part] && pair[0][part][key] == pair[1][part][key])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: picket-untaint
  labels:
    {{- include "picket.labels" . | nindent 4 }}
spec:
  policyName: picket-untaint
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: picket-untaint
  labels:
    {{- include "picket.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: picket-untaint
  labels:
    {{- include "picket.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: picket-untaint}
subjects:
  - {kind: ServiceAccount, name: picket, namespace: {{ .Release.Namespace }}}
{{- end }}
