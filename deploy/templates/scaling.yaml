{{- $sharesModels := gt (max .Values.inference.maxReplicas .Values.memory.replicas) 1 }}
{{- if and $sharesModels (ne .Values.storage.modelAccessMode "ReadWriteMany") }}
{{- fail "Replicas of inference or memory share a volume. Install with storage.modelAccessMode=ReadWriteMany." }}
{{- end }}
{{- if gt (int .Values.inference.maxReplicas) 1 }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: inference}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: inference}
  minReplicas: 1
  maxReplicas: {{ .Values.inference.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: nightmesh_generations_active}
        target: {type: AverageValue, averageValue: "32"}
  # A replica takes minutes to load its model.
  behavior: {scaleDown: {stabilizationWindowSeconds: 900}}
{{- end }}
{{- range $name := list "memory" "harness" }}
{{- if gt (int (get $.Values $name).replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{ $name }}}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
{{- end }}
{{- end }}
