apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dns}
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      ports: [{port: 53, protocol: UDP}, {port: 53}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: harness}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: harness}}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [inference, memory, tools]}]}
      ports: [{port: 50051}]
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: redis}}
      ports: [{port: 6379}]
    # For a run's webhook.
    - to:
        - {{ include "nightmesh.internet" . }}
      ports: [{port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: memory}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: memory}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: harness}}
      ports: [{port: 50051}]
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: inference}}
      ports: [{port: 50051}]
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: redis}}
      ports: [{port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: inference}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: inference}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [harness, memory]}]}
      ports: [{port: 50051}]
---
# The way out is for git, and for a task that is granted the network.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tools}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: tools}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: harness}}
      ports: [{port: 50051}]
  egress:
    - to:
        - {{ include "nightmesh.internet" . }}
      ports: [{port: 443}, {port: 22}]
{{- if not .Values.redis.external.secret }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: redis}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: redis}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [harness, memory]}]}
      ports: [{port: 6379}]
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: model-download}
spec:
  podSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [inference, memory]}]}
  policyTypes: [Egress]
  egress:
    - to:
        - {{ include "nightmesh.internet" . }}
      ports: [{port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: clients}
spec:
  podSelector: {matchLabels: {nightmesh/tier: service}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {nightmesh/client: "true"}}
      ports: [{port: 50051}, {port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: scraping}
spec:
  podSelector: {matchLabels: {nightmesh/tier: service}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}
        - namespaceSelector: {matchLabels: {nightmesh/monitoring: "true"}}
      ports: [{port: 9464}]
{{- range $name := list "inference" "memory" "tools" "harness" }}
{{- with (get $.Values $name).egress }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: {{ $name }}-egress}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: {{ $name }}}}
  policyTypes: [Egress]
  egress: {{ toJson . }}
{{- end }}
{{- end }}
