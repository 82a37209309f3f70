apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  {{- include "nightmesh.settings" . | nindent 2 }}
