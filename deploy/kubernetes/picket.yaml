# picket on each node. Set the image, then: kubectl apply -f picket.yaml
# Made from deploy/helm/picket by `make manifest`.
apiVersion: v1
kind: Namespace
metadata:
  name: picket
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: picket
  namespace: picket
  labels:
    app.kubernetes.io/name: picket
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: picket-config
  namespace: picket
  labels:
    app.kubernetes.io/name: picket
data:
  config.json: |
    {
      "containers": {
        "host_root": "/proc/1/root"
      },
      "export": {
        "metrics": "0.0.0.0:9464",
        "sinks": [
          {
            "severity": "warning",
            "type": "stdout"
          }
        ]
      },
      "pin_dir": "/sys/fs/bpf/picket",
      "policy": "default",
      "policy_dir": "/etc/picket-policies",
      "version": 1
    }
---
# The annotation picket.policy: NAME gives a pod the policy NAME.json.
apiVersion: v1
kind: ConfigMap
metadata:
  name: picket-policies
  namespace: picket
  labels:
    app.kubernetes.io/name: picket
data:
  agent.json: |
    {
      "version": 1,
      "limits": {"processes": 256, "disk": "2GiB"},
      "network": {"allow": ["api.example.com:443"]}
    }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: picket-untaint
  labels:
    app.kubernetes.io/name: picket
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: picket-untaint
  labels:
    app.kubernetes.io/name: picket
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: picket-untaint}
subjects:
  - {kind: ServiceAccount, name: picket, namespace: picket}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: picket
  namespace: picket
  labels:
    app.kubernetes.io/name: picket
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: picket
  # The new pod stands by, holding containers' starts, before the old one is told to stop.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 10
  template:
    metadata:
      labels:
        app.kubernetes.io/name: picket
      annotations:
        kubectl.kubernetes.io/default-container: picket
        checksum/config: "202d2551701af6e83b836897e34f8aba2bf7a46ab4c6fdd767f02d7405e64ada"
    spec:
      hostPID: true
      priorityClassName: "system-node-critical"
      serviceAccountName: picket
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/arch: amd64
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      initContainers:
        # A build whose hooks this node's kernel refuses must fail while the old pod is still there.
        - name: doctor
          image: "example.com/picket:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          command: [nsenter, --cgroup=/proc/1/ns/cgroup, picket]
          args: [doctor]
          securityContext:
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
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup}
      containers:
        - name: picket
          image: "example.com/picket:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          # Short of privileged: true, a pod cannot ask for the host's cgroup namespace.
          command: [nsenter, --cgroup=/proc/1/ns/cgroup, picket]
          args: [daemon, --standby, --config, /etc/picket/config.json]
          env:
            - name: PICKET_HOST_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - name: metrics
              containerPort: 9464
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
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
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
          volumeMounts:
            - {name: config, mountPath: /etc/picket, readOnly: true}
            - {name: policies, mountPath: /etc/picket-policies, readOnly: true}
            - {name: state, mountPath: /var/lib/picket}
            - {name: run, mountPath: /run/picket}
            - {name: bpffs, mountPath: /sys/fs/bpf}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
        - name: untaint
          image: "example.com/picket:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          command: [/usr/libexec/picket/picket-untaint]
          args: [/var/lib/picket, /etc/picket-api, $(PICKET_HOST_NAME), "startup-taint.cluster-autoscaler.kubernetes.io/picket"]
          env:
            - name: PICKET_HOST_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            seccompProfile:
              type: RuntimeDefault
            capabilities:
              drop: [ALL]
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - {name: state, mountPath: /var/lib/picket, readOnly: true}
            - {name: api, mountPath: /etc/picket-api, readOnly: true}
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
        - name: api
          projected:
            defaultMode: 256
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
---
# RBAC can only grant all changes to all nodes. This narrows that to one taint of the pod's own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: picket-untaint
  labels:
    app.kubernetes.io/name: picket
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: picket
      expression: request.userInfo.username == 'system:serviceaccount:picket:picket'
  validations:
    - message: picket may change only the node that its pod is on
      expression: >-
        request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
    - message: picket may only remove its own taint
      expression: >-
        object.spec.?taints.orValue([]) ==
          oldObject.spec.?taints.orValue([]).filter(t, t.key != 'startup-taint.cluster-autoscaler.kubernetes.io/picket') &&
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
    app.kubernetes.io/name: picket
spec:
  policyName: picket-untaint
  validationActions: [Deny]
