apiVersion: v2
name: picket
description: eBPF monitor and anomaly killer for AI-agent sandboxes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [ebpf, security, sandbox, agents]
