apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: picket
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "picket.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "picket.labels" . | nindent 6 }}
  # The new pod stands by, holding containers' starts, before the old one is told to stop.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: {{ .Values.maxSurge }}
      maxUnavailable: 0
  minReadySeconds: 10
  template:
    metadata:
      labels:
        {{- merge (include "picket.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: picket
        checksum/config: {{ include "picket.checksum" . | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      hostPID: true
      priorityClassName: {{ quote .Values.priorityClassName }}
      {{- if .Values.startupTaint.enabled }}
      serviceAccountName: picket
      {{- end }}
      {{- include "picket.placement" . | nindent 6 }}
      initContainers:
        # A build whose hooks this node's kernel refuses must fail while the old pod is still there.
        - name: doctor
          {{- include "picket.image" . | nindent 10 }}
          command: [nsenter, --cgroup=/proc/1/ns/cgroup, picket]
          args: [doctor]
          securityContext:
            {{- include "picket.privileges" . | nindent 12 }}
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup}
        {{- if .Values.bootGate.enabled }}
        - name: boot-gate
          {{- include "picket.image" . | nindent 10 }}
          command:
            - sh
            - -c
            - |
              {{- .Files.Get "files/install-boot-gate" | trim | nindent 14 }}
          securityContext:
            {{- include "picket.noPrivileges" . | nindent 12 }}
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            {{- include "picket.settingsMounts" . | nindent 12 }}
            - {name: state, mountPath: /var/lib/picket}
            - {name: units, mountPath: /etc/systemd/system}
        {{- end }}
      containers:
        - name: picket
          {{- include "picket.image" . | nindent 10 }}
          # Short of privileged: true, a pod cannot ask for the host's cgroup namespace.
          command: [nsenter, --cgroup=/proc/1/ns/cgroup, picket]
          args: [daemon, --standby, --config, /etc/picket/config.json]
          env:
            - name: PICKET_HOST_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- if .Values.metrics.enabled }}
          ports:
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
          {{- end }}
          # These ask whichever daemon has the node, so a standby passes while the old one runs.
          startupProbe:
            exec:
              command: [picket, ps]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 90
          readinessProbe:
            exec:
              command: [picket, ps]
            timeoutSeconds: 10
          livenessProbe:
            exec:
              command: [picket, ps]
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "picket.privileges" . | nindent 12 }}
          volumeMounts:
            {{- include "picket.settingsMounts" . | nindent 12 }}
            - {name: state, mountPath: /var/lib/picket}
            - {name: run, mountPath: /run/picket}
            - {name: bpffs, mountPath: /sys/fs/bpf}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
        {{- if .Values.startupTaint.enabled }}
        - name: untaint
          {{- include "picket.image" . | nindent 10 }}
          command: [/usr/libexec/picket/picket-untaint]
          args: [/var/lib/picket, /etc/picket-api, $(PICKET_HOST_NAME), {{ quote .Values.startupTaint.key }}]
          env:
            - name: PICKET_HOST_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 128Mi}
          securityContext:
            {{- include "picket.noPrivileges" . | nindent 12 }}
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - {name: state, mountPath: /var/lib/picket, readOnly: true}
            - {name: api, mountPath: /etc/picket-api, readOnly: true}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: picket-config}
        - name: policies
          configMap: {name: picket-policies}
        - name: state
          hostPath: {path: /var/lib/picket, type: DirectoryOrCreate}
        - name: run
          hostPath: {path: /run/picket, type: DirectoryOrCreate}
        - name: bpffs
          hostPath: {path: /sys/fs/bpf, type: Directory}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- include "picket.secretVolumes" . | indent 8 | trimPrefix "        " }}
        {{- if .Values.bootGate.enabled }}
        - name: units
          hostPath: {path: {{ quote .Values.bootGate.unitDir }}, type: Directory}
        {{- end }}
        {{- if .Values.startupTaint.enabled }}
        - name: api
          projected:
            defaultMode: 256
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
