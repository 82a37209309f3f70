{{- /*
Helm cannot sign a token, so a Job runs the code of `nightmesh secrets` before each install and upgrade.
The Secrets are not part of the release. Like the data's volumes, they outlive `helm uninstall`.
*/}}
{{- define "nightmesh.secretsHook" -}}
name: nightmesh-secrets
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if .Values.secrets.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "nightmesh.secretsHook" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "nightmesh.secretsHook" 0 | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [nightmesh, nightmesh-tls, nightmesh-operator]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "nightmesh.secretsHook" 1 | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightmesh-secrets}
subjects:
  - {kind: ServiceAccount, name: nightmesh-secrets, namespace: {{ quote .Release.Namespace }}}
---
# In an upgrade, `deny-all` is already there, and no portable rule names the API server alone.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "nightmesh.secretsHook" 0 | nindent 2 }}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: secrets}}
  policyTypes: [Egress]
  egress: [{}]
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "nightmesh.secretsHook" 2 | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {app.kubernetes.io/name: secrets}
    spec:
      {{- include "nightmesh.pod" (list . 10001) | nindent 6 }}
      serviceAccountName: nightmesh-secrets
      restartPolicy: Never
      containers:
        - name: secrets
          image: {{ include "nightmesh.image" (list . "harness") | quote }}
          command: [python3, -m, nightmesh.security.kubernetes]
          args:
            - /var/run/secrets/kubernetes.io/serviceaccount
            - {{ print "--rotation=" .Values.secrets.rotation | quote }}
            {{- range .Values.secrets.hosts }}
            - {{ print "--host=" . | quote }}
            {{- end }}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          {{- include "nightmesh.confined" . | nindent 10 }}
          volumeMounts:
            - {name: temporary, mountPath: /tmp}
      volumes:
        - {name: temporary, emptyDir: {medium: Memory}}
{{- end }}
