# Generated from the Helm chart by `make manifests`.
apiVersion: v1
kind: Service
metadata: {name: harness}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: harness}
  ports:
  - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
  - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: harness
  labels: {nightmesh/tier: service}
spec:
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: harness}
  template:
    metadata:
      labels: {app.kubernetes.io/name: harness, nightmesh/tier: service}
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      containers:
      - name: service
        image: nightmesh/harness:0.1.0
        command: [python3, -m, nightmesh_harness]
        envFrom:
        - configMapRef: {name: settings}
        startupProbe:
          grpc: {port: 50052}
          periodSeconds: 5
          timeoutSeconds: 5
          failureThreshold: 360
        readinessProbe:
          grpc: {port: 50052}
          periodSeconds: 5
          timeoutSeconds: 5
        livenessProbe:
          grpc: {port: 50052}
          periodSeconds: 20
          timeoutSeconds: 10
          failureThreshold: 6
        lifecycle:
          preStop:
            sleep: {seconds: 5}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        ports:
        - {name: grpc, containerPort: 50051}
        - {name: metrics, containerPort: 9464}
        - {name: http, containerPort: 8080}
        env:
        - name: NIGHTMESH_SERVICE_TOKEN
          valueFrom:
            secretKeyRef: {name: nightmesh, key: service-token}
        - name: REDIS_PASSWORD
          valueFrom:
            secretKeyRef: {name: nightmesh, key: redis-password}
        - {name: NIGHTMESH_REDIS_URL, value: 'redis://:$(REDIS_PASSWORD)@redis.nightmesh.svc:6379'}
        - name: NIGHTMESH_TOKEN_KEYS
          valueFrom:
            secretKeyRef: {name: nightmesh, key: token-keys}
        resources:
          limits: {memory: 1Gi}
          requests: {cpu: 250m, memory: 256Mi}
        volumeMounts:
        - {name: temporary, mountPath: /tmp}
      volumes:
      - name: temporary
        emptyDir: {}
