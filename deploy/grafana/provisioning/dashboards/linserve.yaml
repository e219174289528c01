apiVersion: 1
providers:
  - name: linserve
    type: file
    options:
      path: /etc/grafana/dashboards
