# Named tokens, from the key tokens.toml of the Secret linserve-tokens. Its key prometheus holds the token for /metrics.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: linserve
      spec:
        template:
          spec:
            containers:
              - name: linserve
                env:
                  - {name: LINSERVE_TOKENS_FILE, value: /etc/linserve/tokens/tokens.toml}
                # No subPath, with which the file would never be updated.
                volumeMounts:
                  - {name: tokens, mountPath: /etc/linserve/tokens, readOnly: true}
            volumes:
              - name: tokens
                secret:
                  secretName: linserve-tokens
                  items:
                    - {key: tokens.toml, path: tokens.toml}
  - target: {kind: ServiceMonitor}
    patch: |
      - op: add
        path: /spec/endpoints/0/authorization
        value:
          credentials: {name: linserve-tokens, key: prometheus}
