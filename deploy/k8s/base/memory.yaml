# Generated from the Helm chart by `make manifests`.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: memory-models}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata: {name: memory}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: memory}
  ports:
  - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: memory
  labels: {nightmesh/tier: service}
spec:
  replicas: 1
  strategy: {type: Recreate}
  progressDeadlineSeconds: 2400
  selector:
    matchLabels: {app.kubernetes.io/name: memory}
  template:
    metadata:
      labels: {app.kubernetes.io/name: memory, nightmesh/tier: service}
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
        image: nightmesh/memory:0.1.0
        command: [python3, -m, nightmesh_memory]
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
        env:
        - {name: HOME, value: /models}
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
          limits: {memory: 4Gi}
          requests: {cpu: '1', memory: 2Gi}
        volumeMounts:
        - {name: models, mountPath: /models}
        - {name: temporary, mountPath: /tmp}
      volumes:
      - name: models
        persistentVolumeClaim: {claimName: memory-models}
      - name: temporary
        emptyDir: {}
