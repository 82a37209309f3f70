{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: nightmesh}
spec:
  selector:
    matchLabels: {nightmesh/tier: service}
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        - {targetLabel: job, replacement: nightmesh}
        - {sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_name], targetLabel: component}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: nightmesh}
spec:
  {{- .Files.Get "grafana/alerts.yml" | nindent 2 }}
{{- end }}
