{{/* What inference's pod needs to reach a GPU. `lookup` finds nothing when there is no cluster to ask. */}}
{{- define "nightmesh.gpu" -}}
{{- $class := .Values.gpu.runtimeClassName }}
{{- if eq $class "auto" }}
{{- $class = empty (lookup "node.k8s.io/v1" "RuntimeClass" "" "nvidia") | ternary "" "nvidia" }}
{{- end }}
{{- with $class }}
runtimeClassName: {{ quote . }}
{{- end }}
{{- if not .Values.tolerations }}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
{{- end }}
{{- with int .Values.gpu.minimumDriver }}
{{- include "nightmesh.gpu.checkDrivers" . }}
# NVIDIA's GPU Feature Discovery sets this label. A node without it is given the benefit of the doubt.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: nvidia.com/cuda.driver-version.major, operator: Gt, values: ["{{ sub . 1 }}"]}]
        - matchExpressions: [{key: nvidia.com/cuda.driver-version.major, operator: DoesNotExist}]
{{- end }}
{{- end }}

{{/* Fails at once where the pod would wait for ever. Takes the least driver. */}}
{{- define "nightmesh.gpu.checkDrivers" -}}
{{- $newest := 0 }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- $newest = max $newest (dig "metadata" "labels" "nvidia.com/cuda.driver-version.major" "0" . | atoi) }}
{{- end }}
{{- if and $newest (lt $newest .) }}
{{- fail (printf "The newest NVIDIA driver in this cluster is R%d, and the inference image needs R%d. Upgrade the driver, or set gpu.enabled=false." $newest .) }}
{{- end }}
{{- end }}
