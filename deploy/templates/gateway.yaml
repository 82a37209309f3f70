{{- if .Values.gateway.parentRefs -}}
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: nightmesh}
spec:
  parentRefs: {{ toJson .Values.gateway.parentRefs }}
  rules:
    - matches:
        - method: {service: nightmesh.v1.InferenceService}
      backendRefs: [{name: inference, port: 50051}]
    - matches:
        - method: {service: nightmesh.v1.MemoryService}
        - method: {service: nightmesh.v1.BackupService}
          headers: [{name: nightmesh-store, value: memory}]
        - method: {service: nightmesh.v1.TokenService}
          headers: [{name: nightmesh-store, value: memory}]
      backendRefs: [{name: memory, port: 50051}]
    - matches:
        - method: {service: nightmesh.v1.ToolsService}
      backendRefs: [{name: tools-first, port: 50051}]
    - matches:
        - method: {service: nightmesh.v1.HarnessService}
        - method: {service: nightmesh.v1.BackupService}
          headers: [{name: nightmesh-store, value: harness}]
        - method: {service: nightmesh.v1.TokenService}
          headers: [{name: nightmesh-store, value: harness}]
      backendRefs: [{name: harness, port: 50051}]
---
# A workspace is on one replica, so a client's calls must all reach the same one.
apiVersion: v1
kind: Service
metadata: {name: tools-first}
spec:
  selector: {statefulset.kubernetes.io/pod-name: tools-0}
  ports:
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
{{- end }}
