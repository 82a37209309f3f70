# Generated from the Helm chart by `make manifests`.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: memory}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: memory}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: harness}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: harness}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: inference}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: inference}
  minReplicas: 1
  maxReplicas: 4
  metrics:
  - type: Pods
    pods:
      metric: {name: nightmesh_generations_active}
      target: {type: AverageValue, averageValue: '32'}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 900}
