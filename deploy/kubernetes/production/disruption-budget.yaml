apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: linserve
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: linserve
      app.kubernetes.io/component: server
