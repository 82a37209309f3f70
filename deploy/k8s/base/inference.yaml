# Generated from the Helm chart by `make manifests`.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: inference-models}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: v1
kind: Service
metadata: {name: inference}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: inference}
  ports:
  - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
  labels: {nightmesh/tier: service}
spec:
  strategy: {type: Recreate}
  progressDeadlineSeconds: 2400
  selector:
    matchLabels: {app.kubernetes.io/name: inference}
  template:
    metadata:
      labels: {app.kubernetes.io/name: inference, nightmesh/tier: service}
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
      tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: nvidia.com/cuda.driver-version.major
                operator: Gt
                values: ['579']
            - matchExpressions:
              - {key: nvidia.com/cuda.driver-version.major, operator: DoesNotExist}
      containers:
      - name: service
        image: nightmesh/inference:0.1.0
        command: [python3, -m, nightmesh_inference]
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
        - name: NIGHTMESH_TOKEN_KEYS
          valueFrom:
            secretKeyRef: {name: nightmesh, key: token-keys}
        resources:
          limits: {memory: 32Gi, nvidia.com/gpu: 1}
          requests: {cpu: '2', memory: 16Gi}
        volumeMounts:
        - {name: models, mountPath: /models}
        - {name: shared-memory, mountPath: /dev/shm}
        - {name: temporary, mountPath: /tmp}
      volumes:
      - name: models
        persistentVolumeClaim: {claimName: inference-models}
      - name: shared-memory
        emptyDir: {medium: Memory, sizeLimit: 4Gi}
      - name: temporary
        emptyDir: {}
