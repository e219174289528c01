# Several servers on S3, monitored, with nightly retraining. It needs the Prometheus Operator and a metrics server.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: linserve

resources:
  - ../base
  - ../../grafana
  - autoscaler.yaml
  - disruption-budget.yaml
  - service-monitor.yaml
  - alerts.yaml
  - retrain.yaml

# For TLS and named tokens.
# components: [../components/tls, ../components/tokens]

patches:
  - path: servers.yaml
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: linserve-store

images:
  - name: linserve
    newTag: 0.4.0

configMapGenerator:
  - name: linserve-settings
    behavior: merge
    literals:
      # Refused as they stand, so nothing goes to a stranger's bucket if you forget them.
      - LINSERVE_STORE=s3://<bucket>/store
      - TRAINING_DATA=s3://<bucket>/training
      - AWS_REGION=us-east-1
  - name: linserve-retrain
    files: [fetch.py]
