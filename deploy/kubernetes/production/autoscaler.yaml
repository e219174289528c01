apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: linserve
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: linserve
  minReplicas: 3
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        # Of the request, which is half the limit: there is room for a burst while new pods start.
        target: {type: Utilization, averageUtilization: 80}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
