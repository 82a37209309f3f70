{{- if .Values.tracing.endpoint -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tracing}
spec:
  podSelector: {matchLabels: {nightmesh/tier: service}}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {nightmesh/monitoring: "true"}}
      ports: [{port: {{ .Values.tracing.port }}}]
{{- end }}
