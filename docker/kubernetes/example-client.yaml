# A workload that asks the daemon of its own node.
apiVersion: v1
kind: Pod
metadata:
  name: hone-example
  namespace: hone
spec:
  restartPolicy: Never
  runtimeClassName: nvidia
  containers:
    - name: client
      image: hone:gpu
      command: [hone, tune, matmul, m=16, n=4096, k=4096, dtype=bf16, layout=nt]
      env:
        - {name: HONE_SERVER, value: "honed.hone.svc:7341"}
        - {name: HONE_AUTHORITY, value: /etc/hone/authority.pem}
        - {name: HONE_TOKEN_FILE, value: /etc/hone/token}
      resources:
        limits: {nvidia.com/gpu: 1}
      volumeMounts:
        - {name: credentials, mountPath: /etc/hone, readOnly: true}
  volumes:
    - name: credentials
      secret: {secretName: hone-client}
