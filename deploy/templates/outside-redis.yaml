{{- if .Values.redis.external.secret -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: outside-redis}
spec:
  podSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [harness, memory]}]}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: {{ quote .Values.redis.external.cidr }}}
      ports: [{port: {{ .Values.redis.external.port }}}]
{{- end }}
