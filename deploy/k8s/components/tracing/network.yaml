# Generated from the Helm chart by `make manifests`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tracing}
spec:
  podSelector:
    matchLabels: {nightmesh/tier: service}
  policyTypes: [Egress]
  egress:
  - to:
    - namespaceSelector:
        matchLabels: {nightmesh/monitoring: 'true'}
    ports:
    - {port: 4317}
