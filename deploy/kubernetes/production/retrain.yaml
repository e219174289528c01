# Copies TRAINING_DATA from S3, and trains every recipe at its top. Servers find the new versions by themselves.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: linserve-retrain
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      activeDeadlineSeconds: 7200
      backoffLimit: 2
      podFailurePolicy:
        rules:
          # 2 is bad data and 3 a version held back. Both need a person, and retrying
          # a 3 would store another such version. 1, an unreachable store, is retried.
          - action: FailJob
            onExitCodes:
              containerName: train
              operator: In
              values: [2, 3]
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
      template:
        metadata:
          labels:
            app.kubernetes.io/name: linserve
            app.kubernetes.io/component: retrain
        spec:
          restartPolicy: Never
          serviceAccountName: linserve
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          initContainers:
            - name: fetch
              image: linserve
              command: [python, /scripts/fetch.py, /data]
              envFrom: &settings
                - configMapRef:
                    name: linserve-settings
                - secretRef:
                    name: linserve-s3
                    optional: true
              resources: &resources
                requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 1Gi}
                limits: {cpu: "4", memory: 4Gi}
              securityContext: &hardened
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: scripts, mountPath: /scripts, readOnly: true}
          containers:
            - name: train
              image: linserve
              args: [train, /data/*.toml, --keep-versions, "30"]
              envFrom: *settings
              resources: *resources
              securityContext: *hardened
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: data, mountPath: /data, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: data
              emptyDir: {}
            - name: tmp
              emptyDir: {}
            - name: scripts
              configMap:
                name: linserve-retrain
