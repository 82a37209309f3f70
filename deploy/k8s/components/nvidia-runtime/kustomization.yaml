# For a cluster whose default container runtime has no GPUs: k3s, and some set-ups of the GPU Operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: inference}
    patch: |
      - {op: add, path: /spec/template/spec/runtimeClassName, value: nvidia}
