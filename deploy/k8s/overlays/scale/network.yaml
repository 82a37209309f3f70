# Generated from the Helm chart by `make manifests`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: outside-redis}
spec:
  podSelector:
    matchExpressions:
    - key: app.kubernetes.io/name
      operator: In
      values: [harness, memory]
  policyTypes: [Egress]
  egress:
  - to:
    - ipBlock: {cidr: 10.0.0.0/8}
    ports:
    - {port: 6379}
