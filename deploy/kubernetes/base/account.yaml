# It has no rights in the cluster. Bind a cloud role to it to reach S3 without keys.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: linserve
automountServiceAccountToken: false
