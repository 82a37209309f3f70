# A Prometheus and a Grafana of the mesh's own. Compose mounts the same files.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [workloads.yaml]
configMapGenerator:
  - name: prometheus
    files: [prometheus.yml, alerts.yml]
  - name: grafana
    files: [datasource.yml, provider.yml]
  - name: grafana-settings
    envs: [grafana.env]
  - name: dashboards
    files: [dashboards/overview.json, dashboards/inference.json, dashboards/memory.json, dashboards/runs.json]
