{{/* Takes (list $ NAME). */}}
{{- define "nightmesh.image" -}}
{{- $root := first . -}}
{{ $root.Values.image.registry }}/{{ last . }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}
{{- end }}

{{/* What every pod's spec has. Takes (list $ UID). */}}
{{- define "nightmesh.pod" -}}
{{- $root := first . -}}
# A Service whose name starts with nightmesh- or vllm would become a variable that is taken for a setting.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "nightmesh.confined" -}}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{/* A claim's spec. Takes (list $ ACCESS_MODE SIZE). */}}
{{- define "nightmesh.claim" -}}
accessModes: [{{ index . 1 }}]
resources: {requests: {storage: {{ index . 2 | quote }}}}
{{- with (first .).Values.storage.className }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/* Public addresses, and nothing inside the cluster or its cloud. */}}
{{- define "nightmesh.internet" -}}
ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]}
{{- end }}
