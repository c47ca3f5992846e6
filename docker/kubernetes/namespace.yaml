apiVersion: v1
kind: Namespace
metadata:
  name: hone
  labels:
    pod-security.kubernetes.io/enforce: privileged  # The store is a hostPath.
