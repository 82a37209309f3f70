# Generated from the Helm chart by `make manifests`.
apiVersion: v1
kind: ConfigMap
metadata: {name: git}
data: {gitconfig: "# Only for lookups: the Secret is read-only, and git would otherwise try to save to it.\n[credential]\n\
    \  helper = \"!f() { test \\\"$1\\\" != get || git credential-store --file /etc/nightmesh/git/credentials get; }; f\"\n\
    [core]\n  sshCommand = ssh -i /etc/nightmesh/git/ssh-key -o UserKnownHostsFile=/etc/nightmesh/git/known-hosts\n"}
---
apiVersion: v1
kind: Service
metadata: {name: tools}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: tools}
  ports:
  - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tools
  labels: {nightmesh/tier: service}
spec:
  replicas: 1
  serviceName: tools
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: tools}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tools, nightmesh/tier: service}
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
        image: nightmesh/tools:0.1.0
        command: [python3, -m, nightmesh_tools]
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
        - {name: NIGHTMESH_HOME, value: /data/state}
        - {name: NIGHTMESH_WORKSPACE_ROOTS, value: /data/folders}
        - {name: GIT_CONFIG_GLOBAL, value: /etc/nightmesh/git/gitconfig}
        - name: NIGHTMESH_TOKEN_KEYS
          valueFrom:
            secretKeyRef: {name: nightmesh, key: token-keys}
        resources:
          limits: {memory: 8Gi}
          requests: {cpu: 500m, memory: 1Gi}
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: git, mountPath: /etc/nightmesh/git, readOnly: true}
        - {name: temporary, mountPath: /tmp}
      volumes:
      - name: git
        projected:
          sources:
          - configMap: {name: git}
          - secret: {name: nightmesh-git, optional: true}
      - name: temporary
        emptyDir: {}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 20Gi}
