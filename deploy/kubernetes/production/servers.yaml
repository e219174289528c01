apiVersion: apps/v1
kind: Deployment
metadata:
  name: linserve
spec:
  template:
    spec:
      # With no shared volume, pods keep apart instead of together.
      affinity: null
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: linserve
              app.kubernetes.io/component: server
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: linserve
              app.kubernetes.io/component: server
      containers:
        - name: linserve
          envFrom:
            - configMapRef:
                name: linserve-settings
            # AWS_* variables. Not needed when the service account has a role.
            - secretRef:
                name: linserve-s3
                optional: true
          resources:
            requests: {cpu: "1", memory: 2Gi}
          volumeMounts:
            - {mountPath: /data, $patch: delete}
      volumes:
        - {name: data, $patch: delete}
