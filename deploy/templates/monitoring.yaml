{{- if .Values.monitoring.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata: {name: prometheus}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: prometheus}
  template:
    metadata:
      labels: {app.kubernetes.io/name: prometheus}
      annotations: {checksum/files: {{ (.Files.Glob "grafana/*").AsConfig | sha256sum | quote }}}
    spec:
      automountServiceAccountToken: false
      {{- include "nightmesh.pod" (list . 65534) | nindent 6 }}
      containers:
        - name: prometheus
          image: {{ quote .Values.monitoring.prometheusImage }}
          ports:
            - {name: http, containerPort: 9090}
          readinessProbe: {httpGet: {path: /-/ready, port: http}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          {{- include "nightmesh.confined" . | nindent 10 }}
          args:
            - --config.file=/etc/prometheus/prometheus.yml
            - --storage.tsdb.path=/prometheus
            - --storage.tsdb.retention.size=4GB
            - --enable-feature=exemplar-storage
          volumeMounts:
            - {name: settings, mountPath: /etc/prometheus}
            - {name: data, mountPath: /prometheus}
      volumes:
        - {name: settings, configMap: {name: prometheus}}
        - {name: data, persistentVolumeClaim: {claimName: prometheus}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: prometheus}
spec:
  {{- include "nightmesh.claim" (list . "ReadWriteOnce" "5Gi") | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {name: prometheus}
spec:
  selector: {app.kubernetes.io/name: prometheus}
  ports:
    - {name: http, port: 9090}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: grafana}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: grafana}
  template:
    metadata:
      labels: {app.kubernetes.io/name: grafana}
      annotations: {checksum/files: {{ (.Files.Glob "grafana/*").AsConfig | sha256sum | quote }}}
    spec:
      automountServiceAccountToken: false
      {{- include "nightmesh.pod" (list . 472) | nindent 6 }}
      containers:
        - name: grafana
          image: {{ quote .Values.monitoring.grafanaImage }}
          ports:
            - {name: http, containerPort: 3000}
          readinessProbe: {httpGet: {path: /api/health, port: http}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          {{- include "nightmesh.confined" . | nindent 10 }}
          envFrom:
            - configMapRef: {name: grafana-settings}
          env:
            - name: GF_SECURITY_ADMIN_PASSWORD
              valueFrom: {secretKeyRef: {name: nightmesh, key: grafana-password}}
          volumeMounts:
            - {name: settings, mountPath: /etc/grafana/provisioning/datasources/mesh.yml, subPath: datasource.yml}
            - {name: settings, mountPath: /etc/grafana/provisioning/dashboards/mesh.yml, subPath: provider.yml}
            - {name: dashboards, mountPath: /etc/dashboards}
            - {name: data, mountPath: /var/lib/grafana}
            - {name: temporary, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: grafana}}
        - {name: dashboards, configMap: {name: dashboards}}
        - {name: data, emptyDir: {}}
        - {name: temporary, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: grafana}
spec:
  selector: {app.kubernetes.io/name: grafana}
  ports:
    - {name: http, port: 3000}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: prometheus}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: grafana}}
      ports: [{port: 9090}]
  egress:
    - to:
        - podSelector: {matchLabels: {nightmesh/tier: service}}
      ports: [{port: 9464}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: grafana}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: grafana}}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}
      ports: [{port: 9090}]
{{- end }}
