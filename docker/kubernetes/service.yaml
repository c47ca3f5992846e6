apiVersion: v1
kind: Service
metadata:
  name: honed
spec:
  selector: {app.kubernetes.io/name: honed}
  internalTrafficPolicy: Local  # A pod reaches the daemon of its own node, which sees its GPU.
  ports:
    - {name: grpc, port: 7341, targetPort: grpc}
