{{- $domain := printf "%s.svc:50051" .Release.Namespace -}}
apiVersion: v1
kind: Pod
metadata:
  name: selftest
  labels: {app.kubernetes.io/name: selftest}
  annotations: {helm.sh/hook: test}
spec:
  {{- include "nightmesh.pod" (list . 10001) | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: selftest
      image: {{ include "nightmesh.image" (list . "harness") | quote }}
      command: [sh, -c, 'nightmesh login "$@" && nightmesh selftest', sh]
      args:
        - inference.{{ $domain }}
        - memory.{{ $domain }}
        - tools-0.tools.{{ $domain }}
        - harness.{{ $domain }}
        - --token-file=/etc/nightmesh/operator/operator-token
        {{- if ne .Values.tls "off" }}
        - --ca=/etc/nightmesh/operator/ca.crt
        - --cert=/etc/nightmesh/operator/client.crt
        - --key=/etc/nightmesh/operator/client.key
        {{- end }}
      env:
        - {name: NIGHTMESH_HOME, value: /data}
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {memory: 512Mi}
      {{- include "nightmesh.confined" . | nindent 6 }}
      volumeMounts:
        - {name: home, mountPath: /data}
        - {name: operator, mountPath: /etc/nightmesh/operator, readOnly: true}
  volumes:
    - {name: home, emptyDir: {medium: Memory}}
    - name: operator
      secret:
        secretName: nightmesh-operator
        # Not the signing keys.
        items:
          - {key: operator-token, path: operator-token}
          {{- if ne .Values.tls "off" }}
          - {key: ca.crt, path: ca.crt}
          - {key: client.crt, path: client.crt}
          - {key: client.key, path: client.key}
          {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: selftest-egress}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: selftest}}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {nightmesh/tier: service}}
      ports: [{port: 50051}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: selftest-ingress}
spec:
  podSelector: {matchLabels: {nightmesh/tier: service}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: selftest}}
      ports: [{port: 50051}]
