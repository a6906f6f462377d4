# For /etc/grafana/provisioning/dashboards/. The dashboards themselves go to the path below.
apiVersion: 1
providers:
  - name: picket
    folder: picket
    type: file
    options:
      path: /var/lib/grafana/dashboards/picket
