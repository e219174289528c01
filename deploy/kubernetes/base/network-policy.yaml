# Only the servers' two ports take connections. It has no effect unless the cluster's network plugin enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: linserve
spec:
  # The retraining pods too, which have neither port.
  podSelector:
    matchLabels:
      app.kubernetes.io/name: linserve
  policyTypes: [Ingress]
  ingress:
    # From anywhere, since Prometheus and an Ingress need it. Add a `from` that names them and your callers.
    - ports:
        - port: http
    - ports:
        - port: grpc
      from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels:
              linserve-client: "true"
