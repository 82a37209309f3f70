# Generated from the Helm chart by `make manifests`.
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: redis}
  ports:
  - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  serviceName: redis
  selector:
    matchLabels: {app.kubernetes.io/name: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: redis
        image: redis:7.4.2-alpine
        command: [redis-server]
        args: [--port, '6379', --dir, /data, --requirepass, $(REDISCLI_AUTH), --save, '', --appendonly, 'yes', --appendfsync,
          always, --maxmemory, 2gb, --maxmemory-policy, noeviction]
        env:
        - name: REDISCLI_AUTH
          valueFrom:
            secretKeyRef: {name: nightmesh, key: redis-password}
        ports:
        - {name: redis, containerPort: 6379}
        readinessProbe:
          exec:
            command: [sh, -c, redis-cli ping | grep -q PONG]
          periodSeconds: 5
          timeoutSeconds: 5
        livenessProbe:
          tcpSocket: {port: redis}
          periodSeconds: 20
        resources:
          requests: {cpu: 250m, memory: 1Gi}
          limits: {memory: 4Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - {name: data, mountPath: /data}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 10Gi}
