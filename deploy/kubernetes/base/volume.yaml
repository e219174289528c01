apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: linserve-store
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 5Gi
