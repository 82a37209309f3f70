{{- if not .Values.redis.external.secret -}}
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
      {{- include "nightmesh.pod" (list . 999) | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          command: [redis-server]
          # Past maxmemory, Redis refuses writes. The limit below leaves room for the fork that rewrites its log.
          args: [--port, "6379", --dir, /data, --requirepass, $(REDISCLI_AUTH), --save, "", --appendonly, "yes",
                 --appendfsync, always, --maxmemory, 2gb, --maxmemory-policy, noeviction]
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: nightmesh, key: redis-password}}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe: {exec: {command: [sh, -c, redis-cli ping | grep -q PONG]}, periodSeconds: 5, timeoutSeconds: 5}
          livenessProbe: {tcpSocket: {port: redis}, periodSeconds: 20}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 4Gi}
          {{- include "nightmesh.confined" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        {{- include "nightmesh.claim" (list . "ReadWriteOnce" .Values.redis.storage) | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: redis}
  ports:
    - {name: redis, port: 6379}
{{- end }}
