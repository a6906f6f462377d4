# What `make manifest` gives the chart, to make picket.yaml.
policies:
  agent: |
    {
      "version": 1,
      "limits": {"processes": 256, "disk": "2GiB"},
      "network": {"allow": ["api.example.com:443"]}
    }
nodeSelector:
  kubernetes.io/arch: amd64
