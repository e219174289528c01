# One server on one volume. It needs a Secret called linserve-tokens: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: linserve

resources:
  - namespace.yaml
  - account.yaml
  - volume.yaml
  - deployment.yaml
  - service.yaml
  - network-policy.yaml

# For TLS and named tokens. With the production overlay, list them there instead.
# components: [../components/tls, ../components/tokens]

images:
  - name: linserve
    newTag: 0.4.0

# The map's name carries a hash of its content, so changing a setting starts a rolling update.
configMapGenerator:
  - name: linserve-settings
    literals:
      - LINSERVE_GRPC_PORT=8001
      # Time for every node and load balancer to learn that a pod is leaving.
      - LINSERVE_DRAIN_DELAY=10
      # Uploads wait in /tmp, and a pod that overfills that volume is evicted.
      - LINSERVE_MAX_TRAIN_BYTES=128MiB
