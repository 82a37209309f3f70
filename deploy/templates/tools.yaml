{{- $service := list . "tools" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tools
  labels: {nightmesh/tier: service}
spec:
  replicas: {{ .Values.tools.replicas }}
  serviceName: tools
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: tools}
  template:
    metadata:
      {{- include "nightmesh.service.metadata" $service | nindent 6 }}
    spec:
      {{- include "nightmesh.service.pod" . | nindent 6 }}
      containers:
        - name: service
          image: {{ .Values.tools.image | default (include "nightmesh.image" $service) | quote }}
          {{- include "nightmesh.service.container" $service | nindent 10 }}
          ports:
            {{- include "nightmesh.service.ports" . | nindent 12 }}
          env:
            - {name: NIGHTMESH_HOME, value: /data/state}
            - {name: NIGHTMESH_WORKSPACE_ROOTS, value: /data/folders}
            - {name: GIT_CONFIG_GLOBAL, value: /etc/nightmesh/git/gitconfig}
            {{- include "nightmesh.service.env" $service | nindent 12 }}
          resources: {{ toJson .Values.tools.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: git, mountPath: /etc/nightmesh/git, readOnly: true}
            {{- include "nightmesh.service.mounts" . | nindent 12 }}
      volumes:
        - name: git
          projected:
            sources:
              - configMap: {name: git}
              - secret: {name: nightmesh-git, optional: true}
        {{- include "nightmesh.service.volumes" . | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        {{- include "nightmesh.claim" (list . "ReadWriteOnce" .Values.tools.storage) | nindent 8 }}
---
{{ include "nightmesh.service.headless" $service }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: git}
data:
  gitconfig: |
    # Only for lookups: the Secret is read-only, and git would otherwise try to save to it.
    [credential]
      helper = "!f() { test \"$1\" != get || git credential-store --file /etc/nightmesh/git/credentials get; }; f"
    [core]
      sshCommand = ssh -i /etc/nightmesh/git/ssh-key -o UserKnownHostsFile=/etc/nightmesh/git/known-hosts
