apiVersion: v1
kind: Service
metadata:
  name: linserve
  labels:
    app.kubernetes.io/name: linserve
spec:
  selector:
    app.kubernetes.io/name: linserve
    app.kubernetes.io/component: server
  ports:
    - name: http
      port: 8000
      targetPort: http
    - name: grpc
      port: 8001
      targetPort: grpc
