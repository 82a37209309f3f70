rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="nightmesh", component="inference"}', values: 1+0x30}
      - {series: 'up{job="nightmesh", component="memory"}', values: 1+0x30}
      - {series: 'up{job="nightmesh", component="tools"}', values: 1+0x30}
      - {series: 'up{job="nightmesh", component="harness"}', values: 1+0x10 0+0x20}
    promql_expr_test:
      - eval_time: 13m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshServiceDown", alertstate="firing"})
        exp_samples: []
      - eval_time: 20m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshServiceDown", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'nightmesh_gpu_contended{instance="a", gpu="0"}', values: 1 1 0 1+0x10}
    promql_expr_test:
      - eval_time: 6m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshGpuContended", alertstate="firing"})
        exp_samples: []
      - eval_time: 9m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshGpuContended", alertstate="firing"})
        exp_samples: [{labels: '{instance="a", gpu="0"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'nightmesh_run_outcome{run="stuck", outcome="running"}', values: 1+0x60}
      - {series: 'nightmesh_run_outcome{run="busy", outcome="running"}', values: 1+0x60}
      - {series: 'nightmesh_run_outcome{run="over", outcome="running"}', values: 0+0x60}
      - {series: 'nightmesh_run_tokens{run="stuck"}', values: 5+0x60}
      - {series: 'nightmesh_run_tokens{run="busy"}', values: 5+1x60}
      - {series: 'nightmesh_run_tokens{run="over"}', values: 5+0x60}
    promql_expr_test:
      - eval_time: 20m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshRunStalled", alertstate="firing"})
        exp_samples: []
      - eval_time: 40m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshRunStalled", alertstate="firing"})
        exp_samples: [{labels: '{run="stuck"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'nightmesh_run_outcome{run="a", outcome="yield"}', values: 0+0x5 1+0x800}
      - {series: 'nightmesh_run_outcome{run="b", outcome="completed"}', values: 1+0x800}
    promql_expr_test:
      - eval_time: 3m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshBreakerTripped", alertstate="firing"})
        exp_samples: []
      - eval_time: 8h
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshBreakerTripped", alertstate="firing"})
        exp_samples: [{labels: '{run="a", outcome="yield"}', value: 1}]
      - eval_time: 13h
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshBreakerTripped", alertstate="firing"})
        exp_samples: []
  - interval: 1m
    input_series:
      - {series: 'nightmesh_run_constraint_survival_ratio{run="a", constraint="C1"}', values: 1 1 0.5 0.5}
    promql_expr_test:
      - eval_time: 1m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshConstraintMissing", alertstate="firing"})
        exp_samples: []
      - eval_time: 3m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshConstraintMissing", alertstate="firing"})
        exp_samples: [{labels: '{run="a", constraint="C1"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'nightmesh_sandbox{instance="a", tier="none"}', values: 1+0x3}
      - {series: 'nightmesh_sandbox{instance="b", tier="landlock"}', values: 1+0x3}
    promql_expr_test:
      - eval_time: 1m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshSandboxOff", alertstate="firing"})
        exp_samples: [{labels: '{instance="a"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'nightmesh_memory_network_seconds_sum{instance="busy"}', values: 0+58x20}
      - {series: 'nightmesh_memory_network_seconds_sum{instance="calm"}', values: 0+30x20}
    promql_expr_test:
      - eval_time: 15m
        expr: count without (alertname, alertstate, severity) (ALERTS{alertname="NightmeshMemorySaturated", alertstate="firing"})
        exp_samples: [{labels: '{instance="busy"}', value: 1}]
