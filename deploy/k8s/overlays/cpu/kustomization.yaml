# A trial with no GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nightmesh
resources: [../../base]
components: [../../../grafana]
images:
  - {name: nightmesh/inference, newName: nightmesh/inference-cpu}
configMapGenerator:
  - name: settings
    behavior: merge
    # Empty is unset, which gives the default engine and model for a CPU.
    literals: [NIGHTMESH_ENGINE=]
patches:
  - target: {kind: Deployment, name: inference}
    patch: |
      - {op: remove, path: /spec/template/spec/tolerations}
      - {op: remove, path: /spec/template/spec/affinity}
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value: {requests: {cpu: "1", memory: 4Gi}, limits: {memory: 8Gi}}
