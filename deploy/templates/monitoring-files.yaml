{{- if .Values.monitoring.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata: {name: prometheus}
data:
  {{- (.Files.Glob "grafana/{prometheus,alerts}.yml").AsConfig | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: grafana}
data:
  {{- (.Files.Glob "grafana/{datasource,provider}.yml").AsConfig | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: dashboards}
data:
  {{- (.Files.Glob "grafana/dashboards/*.json").AsConfig | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: grafana-settings}
data:
  {{- range .Files.Lines "grafana/grafana.env" }}
  {{- $setting := splitn "=" 2 . }}
  {{ $setting._0 }}: {{ quote $setting._1 }}
  {{- end }}
{{- end }}
