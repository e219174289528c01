apiVersion: apps/v1
kind: Deployment
metadata:
  name: linserve
  labels:
    app.kubernetes.io/name: linserve
spec:
  # No replicas field: it defaults to one, and applying again does not undo an autoscaler's choice.
  selector:
    matchLabels:
      app.kubernetes.io/name: linserve
      app.kubernetes.io/component: server
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: linserve
        app.kubernetes.io/component: server
    spec:
      serviceAccountName: linserve
      # The Service's variables would start with LINSERVE_, like the settings.
      enableServiceLinks: false
      # Above the drain delay (10 s), accepted requests (train_wait + 10 = 30 s) and training jobs (15 s) together.
      terminationGracePeriodSeconds: 60
      # The volume attaches to one node, and the new pod of an update needs it while the old one still serves.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: linserve
                  app.kubernetes.io/component: server
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: linserve
          image: linserve
          ports:
            - name: http
              containerPort: 8000
            - name: grpc
              containerPort: 8001
          envFrom:
            - configMapRef:
                name: linserve-settings
          env:
            - name: LINSERVE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: linserve-tokens, key: admin}
            - name: LINSERVE_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: linserve-tokens, key: read, optional: true}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # The CPU limit sets the number of workers, and the memory limit how much training may take.
          resources:
            requests: {cpu: 250m, memory: 512Mi, ephemeral-storage: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: linserve-store
        - name: tmp
          emptyDir:
            sizeLimit: 10Gi
