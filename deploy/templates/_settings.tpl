{{/* The data of the ConfigMap `settings`: what the cluster decides, and over that the user's own. */}}
{{- define "nightmesh.settings" -}}
{{- $domain := printf "%s.svc:50051" .Release.Namespace }}
{{- $tools := list }}
{{- range until (int .Values.tools.replicas) }}
{{- $tools = append $tools (printf "tools-%d.tools.%s" . $domain) }}
{{- end }}
{{- $settings := dict
  "NIGHTMESH_LISTEN" "0.0.0.0:50051"
  "NIGHTMESH_HEALTH_LISTEN" "0.0.0.0:50052"
  "NIGHTMESH_METRICS_LISTEN" "0.0.0.0:9464"
  "NIGHTMESH_HTTP_LISTEN" "0.0.0.0:8080"
  "NIGHTMESH_INFERENCE_ADDRESS" (print "inference." $domain)
  "NIGHTMESH_MEMORY_ADDRESS" (print "memory." $domain)
  "NIGHTMESH_TOOLS_ADDRESS" (join "," $tools)
  "NIGHTMESH_DRAIN_SECONDS" "45"
  "NIGHTMESH_SANDBOX" "landlock"
}}
{{- if .Values.gpu.enabled }}
{{- /* Named, so that a pod that cannot see its GPU fails, and does not fall back to the CPU. */}}
{{- $_ := set $settings "NIGHTMESH_ENGINE" "vllm" }}
{{- if gt (int .Values.gpu.count) 1 }}
{{- $_ := set $settings "NIGHTMESH_TENSOR_PARALLEL" (toString .Values.gpu.count) }}
{{- end }}
{{- end }}
{{- if ne .Values.tls "off" }}
{{- $_ := set $settings "NIGHTMESH_TLS" .Values.tls }}
{{- $_ := set $settings "NIGHTMESH_TLS_CA" "/etc/nightmesh/tls/ca.crt" }}
{{- $_ := set $settings "NIGHTMESH_TLS_CERT" "/etc/nightmesh/tls/tls.crt" }}
{{- $_ := set $settings "NIGHTMESH_TLS_KEY" "/etc/nightmesh/tls/tls.key" }}
{{- end }}
{{- with .Values.tracing.endpoint }}
{{- $_ := set $settings "NIGHTMESH_OTLP_ENDPOINT" . }}
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- /* toString would write a million as 1e+06. */}}
{{- $_ := set $settings $name (ternary $value (toJson $value) (kindIs "string" $value)) }}
{{- end }}
{{- toYaml $settings }}
{{- end }}
