# Generated from the Helm chart by `make manifests`.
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
    - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
      targetLabel: component
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: nightmesh}
spec:
  groups:
  - name: nightmesh
    rules:
    - alert: NightmeshServiceDown
      expr: (count(count by (component) (up{job="nightmesh"} == 1)) or vector(0)) < 4
      for: 5m
      labels: {severity: critical}
      annotations: {summary: Fewer than four services answer., advice: 'Read the logs of the pod that is not ready. Runs wait,
          and go on when it is back.'}
    - alert: NightmeshGpuContended
      expr: max by (instance, gpu) (nightmesh_gpu_contended) == 1
      for: 5m
      labels: {severity: warning}
      annotations: {summary: 'Another program is using GPU {{ $labels.gpu }}.', advice: 'Find it with nvidia-smi on the node.
          Until it stops, slow turns are not the mesh''s fault.'}
    - alert: NightmeshMemorySaturated
      expr: sum by (instance) (rate(nightmesh_memory_network_seconds_sum[2m])) > 0.9
      for: 5m
      labels: {severity: warning}
      annotations: {summary: 'Memory''s networks are never idle, so every turn waits for them.', advice: 'Give memory more
          processors, or add a replica.'}
    - alert: NightmeshRunStalled
      expr: 'max by (run) (nightmesh_run_outcome{outcome="running"}) == 1

        and on (run) max by (run) (changes(nightmesh_run_tokens[30m])) == 0

        and on (run) nightmesh_run_tokens offset 30m

        '
      for: 5m
      labels: {severity: warning}
      annotations: {summary: 'Run {{ $labels.run }} has had no reply from the model for half an hour.', advice: 'Use `nightmesh
          runs watch` to see whether it waits for a service, a set-up or a check.'}
    - alert: NightmeshBreakerTripped
      expr: 'max by (run, outcome) (nightmesh_run_outcome{outcome=~"steps|wall|yield|tokens"}) == 1

        unless on (run, outcome) nightmesh_run_outcome offset 12h == 1

        '
      labels: {severity: info}
      annotations: {summary: 'Run {{ $labels.run }} stopped at its {{ $labels.outcome }} breaker.', advice: 'Read `nightmesh
          runs report`. To go on, raise the budget in the task file and run it again.'}
    - alert: NightmeshConstraintMissing
      expr: min by (run, constraint) (nightmesh_run_constraint_survival_ratio) < 1
      labels: {severity: critical}
      annotations: {summary: 'Constraint {{ $labels.constraint }} was missing from a request of run {{ $labels.run }}.', advice: 'Review
          the run''s branch against that rule before you merge it, and report the bug.'}
    - alert: NightmeshSandboxOff
      expr: max by (instance) (nightmesh_sandbox{tier="none"}) == 1
      labels: {severity: critical}
      annotations: {summary: The model's commands run with no sandbox., advice: Unset NIGHTMESH_SANDBOX=none. Landlock needs
          Linux 6.2 or later on the node.}
