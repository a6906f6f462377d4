# docs/kubernetes.md explains these. A cluster has one release, so the objects' names are fixed.

image:
  # Build deploy/Dockerfile, and push it where the nodes can pull it.
  repository: example.com/picket
  # The chart's appVersion if empty. A digest takes the tag's place.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# NAME: a policy, as YAML or as the text of its JSON file. These load with no restart.
policies: {}
# FILE: its text. What policies read beside them, such as a set's list.
policyFiles: {}
# For a selected container that names no policy.
defaultPolicy: default
# Selects containers that lack picket.policy, as in {namespace: "agents-*", policy: agent}.
selectors: []

# A change of these, or of metrics, replaces the pods.
sinks:
  - {type: stdout, severity: warning}
# Names of Secrets. Each is mounted at /etc/picket-secrets/NAME, for a sink's token_file and its kin.
secrets: []
metrics:
  enabled: true
  port: 9464

# Any other key of the config file, as in {max_kills_per_minute: 30, containers: {labels: [team]}}.
config: {}

# Before an upgrade, a pod checks the new config and policies. If it fails, nothing changes.
check:
  enabled: true
  tolerations: []

# Register nodes with this taint. picket takes it off a node once it is watching there.
startupTaint:
  enabled: true
  key: startup-taint.cluster-autoscaler.kubernetes.io/picket

# Installs a systemd unit on each node, which after a reboot holds selected containers for picket.
bootGate:
  enabled: false
  unitDir: /etc/systemd/system

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
prometheusRule:
  enabled: false
  labels: {}
  # Names of shipped alerts to leave out, and rules to add.
  without: []
  extra: []

# A ConfigMap for each dashboard, with the labels that Grafana's sidecar looks for.
dashboards:
  enabled: false
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# No limits: a monitor that is throttled kills late.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
# How many nodes an update works on at once.
maxSurge: 1
podLabels: {}
podAnnotations: {}
# For the daemon and its exporter, such as https_proxy.
env: []
