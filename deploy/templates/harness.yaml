{{- $service := list . "harness" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: harness
  labels: {nightmesh/tier: service}
spec:
  replicas: {{ .Values.harness.replicas }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0}}
  selector:
    matchLabels: {app.kubernetes.io/name: harness}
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
            - {name: http, containerPort: 8080}
          env:
            {{- include "nightmesh.service.stateEnv" . | nindent 12 }}
            {{- include "nightmesh.service.env" $service | nindent 12 }}
          resources: {{ toJson .Values.harness.resources }}
          volumeMounts:
            {{- include "nightmesh.service.mounts" . | nindent 12 }}
      volumes:
        {{- include "nightmesh.service.volumes" . | nindent 8 }}
---
{{ include "nightmesh.service.headless" $service }}
