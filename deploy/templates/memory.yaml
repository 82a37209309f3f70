{{- $service := list . "memory" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: memory
  labels: {nightmesh/tier: service}
spec:
  replicas: {{ .Values.memory.replicas }}
  {{- include "nightmesh.service.modelStrategy" . | nindent 2 }}
  progressDeadlineSeconds: 2400
  selector:
    matchLabels: {app.kubernetes.io/name: memory}
  template:
    metadata:
      {{- include "nightmesh.service.metadata" $service | nindent 6 }}
    spec:
      {{- include "nightmesh.service.pod" . | nindent 6 }}
      containers:
        - name: service
          image: {{ include "nightmesh.image" $service | quote }}
          {{- include "nightmesh.service.container" $service | nindent 10 }}
          ports:
            {{- include "nightmesh.service.ports" . | nindent 12 }}
          env:
            - {name: HOME, value: /models}
            {{- include "nightmesh.service.stateEnv" . | nindent 12 }}
            {{- include "nightmesh.service.env" $service | nindent 12 }}
          resources: {{ toJson .Values.memory.resources }}
          volumeMounts:
            - {name: models, mountPath: /models}
            {{- include "nightmesh.service.mounts" . | nindent 12 }}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: memory-models}}
        {{- include "nightmesh.service.volumes" . | nindent 8 }}
---
{{ include "nightmesh.service.headless" $service }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: memory-models}
spec:
  {{- include "nightmesh.claim" (list . .Values.storage.modelAccessMode .Values.memory.storage) | nindent 2 }}
