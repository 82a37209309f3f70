{{/* The parts that the four services share. Those that name a service take (list $ NAME). */}}

{{- define "nightmesh.service.metadata" -}}
{{- $root := first . -}}
labels: {app.kubernetes.io/name: {{ last . }}, nightmesh/tier: service}
# A service reads its settings and keys when it starts, so a change to either restarts it.
annotations:
  checksum/settings: {{ include "nightmesh.settings" $root | sha256sum | quote }}
  checksum/secrets: {{ toJson $root.Values.secrets | sha256sum | quote }}
{{- end }}

{{- define "nightmesh.service.pod" -}}
{{ include "nightmesh.pod" (list . 10001) }}
automountServiceAccountToken: false
terminationGracePeriodSeconds: 60
{{- end }}

{{- define "nightmesh.service.container" -}}
command: [python3, -m, nightmesh_{{ last . }}]
envFrom:
  - configMapRef: {name: settings}
# Half an hour, for a first download.
startupProbe: {grpc: {port: 50052}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 360}
readinessProbe: {grpc: {port: 50052}, periodSeconds: 5, timeoutSeconds: 5}
livenessProbe: {grpc: {port: 50052}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}
# Time for the pod to leave DNS before it refuses calls.
lifecycle: {preStop: {sleep: {seconds: 5}}}
{{ include "nightmesh.confined" . }}
{{- end }}

{{- define "nightmesh.service.ports" -}}
- {name: grpc, containerPort: 50051}
- {name: metrics, containerPort: 9464}
{{- end }}

{{- define "nightmesh.service.env" -}}
- name: NIGHTMESH_TOKEN_KEYS
  valueFrom: {secretKeyRef: {name: nightmesh, key: token-keys}}
{{- range (get (first .).Values (last .)).env }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* For memory and the harness, which keep state and call other services. */}}
{{- define "nightmesh.service.stateEnv" -}}
- name: NIGHTMESH_SERVICE_TOKEN
  valueFrom: {secretKeyRef: {name: nightmesh, key: service-token}}
{{- if .Values.redis.external.secret }}
- name: NIGHTMESH_REDIS_URL
  valueFrom: {secretKeyRef: {name: {{ quote .Values.redis.external.secret }}, key: url}}
{{- else }}
- name: REDIS_PASSWORD
  valueFrom: {secretKeyRef: {name: nightmesh, key: redis-password}}
- {name: NIGHTMESH_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis.{{ .Release.Namespace }}.svc:6379"}
{{- end }}
{{- end }}

{{- define "nightmesh.service.mounts" -}}
- {name: temporary, mountPath: /tmp}
{{- if ne .Values.tls "off" }}
- {name: tls, mountPath: /etc/nightmesh/tls, readOnly: true}
{{- end }}
{{- end }}

{{- define "nightmesh.service.volumes" -}}
- {name: temporary, emptyDir: {}}
{{- if ne .Values.tls "off" }}
- {name: tls, secret: {secretName: nightmesh-tls}}
{{- end }}
{{- end }}

{{/* For inference and memory. A ReadWriteOnce volume, like a GPU, must be given up before a new pod can have it. */}}
{{- define "nightmesh.service.modelStrategy" -}}
{{- if eq .Values.storage.modelAccessMode "ReadWriteMany" -}}
strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
{{- else -}}
strategy: {type: Recreate}
{{- end }}
{{- end }}

{{/* Headless, so that a client sees every replica and balances each call. */}}
{{- define "nightmesh.service.headless" -}}
apiVersion: v1
kind: Service
metadata: {name: {{ last . }}}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: {{ last . }}}
  ports:
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
    {{- if eq (last .) "harness" }}
    - {name: http, port: 8080}
    {{- end }}
{{- end }}
