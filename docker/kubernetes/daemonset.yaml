apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: honed
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: honed}
  template:
    metadata:
      labels: {app.kubernetes.io/name: honed}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7342"}
    spec:
      # It asks for no nvidia.com/gpu, which would take a card from the workloads. NVIDIA's runtime
      # shows it all of them, because its image sets NVIDIA_VISIBLE_DEVICES.
      runtimeClassName: nvidia
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      securityContext:
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: own-store
          image: hone
          command: [chown, "10001:10001", /var/lib/hone]
          securityContext:
            runAsUser: 0
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: store, mountPath: /var/lib/hone}
      containers:
        - name: honed
          image: hone
          env:
            - {name: HONE_USERS, value: /etc/hone/users}
            - {name: HONE_CERTIFICATE, value: /etc/hone/honed.pem}
            - {name: HONE_KEY, value: /etc/hone/honed.key}
            - {name: HONE_LOG_FORMAT, value: json}
            - {name: HONE_COMPILERS, value: "4"}
            - name: HONE_POSTGRES
              valueFrom:
                secretKeyRef: {name: hone-postgres, key: target, optional: true}
          ports:
            - {name: grpc, containerPort: 7341}
            - {name: metrics, containerPort: 7342}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          livenessProbe:
            exec:
              command: [hone, ping]
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /var/lib/hone}
            - {name: secrets, mountPath: /etc/hone, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: store
          hostPath: {path: /var/lib/hone, type: DirectoryOrCreate}
        - name: secrets
          secret: {secretName: honed, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
