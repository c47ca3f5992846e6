# A daemon on each GPU node. Run make-secrets, name your image below, and `kubectl apply -k docker`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hone
resources:
  - kubernetes/namespace.yaml
  - kubernetes/daemonset.yaml
  - kubernetes/service.yaml
images:
  - {name: hone, newName: hone, newTag: gpu}
secretGenerator:
  - name: honed
    files: [secrets/users, secrets/honed.pem, secrets/honed.key]
  - name: hone-client
    files: [secrets/authority.pem, token=secrets/team.token]
generatorOptions:
  disableNameSuffixHash: true  # The daemons follow the file of users without a restart.
