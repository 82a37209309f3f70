{{- $service := list . "inference" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
  labels: {nightmesh/tier: service}
spec:
  {{- include "nightmesh.service.modelStrategy" . | nindent 2 }}
  progressDeadlineSeconds: 2400
  selector:
    matchLabels: {app.kubernetes.io/name: inference}
  template:
    metadata:
      {{- include "nightmesh.service.metadata" $service | nindent 6 }}
    spec:
      {{- include "nightmesh.service.pod" . | nindent 6 }}
      {{- $resources := dict "requests" (dict "cpu" "1" "memory" "4Gi") "limits" (dict "memory" "8Gi") }}
      {{- $gpus := dict }}
      {{- if .Values.gpu.enabled }}
      {{- $resources = dict "requests" (dict "cpu" "2" "memory" "16Gi") "limits" (dict "memory" "32Gi") }}
      {{- $gpus = dict "limits" (dict "nvidia.com/gpu" .Values.gpu.count) }}
      {{- include "nightmesh.gpu" . | nindent 6 }}
      {{- end }}
      containers:
        - name: service
          image: {{ include "nightmesh.image" (list . (ternary "inference" "inference-cpu" .Values.gpu.enabled)) | quote }}
          {{- include "nightmesh.service.container" $service | nindent 10 }}
          ports:
            {{- include "nightmesh.service.ports" . | nindent 12 }}
          env:
            - {name: HOME, value: /models}
            {{- include "nightmesh.service.env" $service | nindent 12 }}
          resources: {{ merge $gpus (.Values.inference.resources | default $resources) | toJson }}
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: shared-memory, mountPath: /dev/shm}
            {{- include "nightmesh.service.mounts" . | nindent 12 }}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: inference-models}}
        - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 4Gi}}
        {{- include "nightmesh.service.volumes" . | nindent 8 }}
---
{{ include "nightmesh.service.headless" $service }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: inference-models}
spec:
  {{- include "nightmesh.claim" (list . .Values.storage.modelAccessMode .Values.inference.storage) | nindent 2 }}
