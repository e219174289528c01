apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: linserve
spec:
  # The alerts expect job="linserve", even if an overlay renames the Service.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: linserve
  endpoints:
    - port: http
      interval: 15s
