apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nightmesh
resources:
  - namespace.yaml
  - inference.yaml
  - memory.yaml
  - tools.yaml
  - harness.yaml
  - redis.yaml
  - network.yaml
configMapGenerator:
  - name: settings
    envs: [settings.env]
