# TLS on both ports, from a Secret called linserve-tls, such as cert-manager writes and renews.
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
                  - {name: LINSERVE_TLS_CERT, value: /etc/linserve/tls/tls.crt}
                  - {name: LINSERVE_TLS_KEY, value: /etc/linserve/tls/tls.key}
                readinessProbe:
                  httpGet: {scheme: HTTPS}
                livenessProbe:
                  httpGet: {scheme: HTTPS}
                volumeMounts:
                  - {name: tls, mountPath: /etc/linserve/tls, readOnly: true}
            volumes:
              - name: tls
                secret: {secretName: linserve-tls}
  - target: {kind: ServiceMonitor}
    patch: |
      - op: add
        path: /spec/endpoints/0/scheme
        value: https
      - op: add
        path: /spec/endpoints/0/tlsConfig
        value:
          serverName: linserve.linserve.svc
          ca:
            secret: {name: linserve-tls, key: ca.crt}
