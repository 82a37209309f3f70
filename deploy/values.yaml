image:
  # A published chart names the registry that its images went to. From a clone, give your own.
  registry: localhost/nightmesh
  # Empty: the chart's version.
  tag: ""
  # Names of Secrets for a private registry.
  pullSecrets: []

# Any of docs/settings.md, for all four services. For example, NIGHTMESH_MODEL: Qwen/Qwen3.5-9B
settings: {}

gpu:
  # false runs the model on the CPU, from the image inference-cpu.
  enabled: true
  count: 1
  # `auto` uses the RuntimeClass `nvidia` if the cluster has one, as k3s and the GPU Operator do.
  runtimeClassName: auto
  # The image's CUDA 13 needs driver R580. Nodes labelled with an older one are avoided. 0 turns that off.
  minimumDriver: 580

# "off", "on", or "mutual" to ask clients for a certificate.
tls: "off"

secrets:
  # false if you apply the Secrets of `nightmesh secrets` yourself.
  create: true
  # Any new text, such as the date, rotates the signing key once and restarts the services.
  rotation: ""
  # More names for the TLS certificate.
  hosts: []

# For every pod. On a cluster of one node, the GPU's taint would otherwise keep them off it.
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

storage:
  # Empty: the cluster's default.
  className: ""
  # Replicas of inference or memory share their models' volume, so several need ReadWriteMany.
  modelAccessMode: ReadWriteOnce

# Each service takes `env`, for a container's variables, and `egress`, for more NetworkPolicy rules.
inference:
  # Empty: 16 GiB of memory with a GPU, and 4 GiB without. With a limit on CPUs, set NIGHTMESH_THREADS to it.
  resources: {}
  storage: 50Gi
  env: []
  egress: []
  # Above 1, it scales on its queue, which needs a custom metrics adapter.
  maxReplicas: 1

memory:
  replicas: 1
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 4Gi}
  storage: 5Gi
  env: []
  egress: []

tools:
  replicas: 1
  # Your own image, built on the tools image, with the compilers that your checks need.
  image: ""
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 8Gi}
  storage: 20Gi
  env: []
  egress: []

harness:
  replicas: 1
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  env: []
  egress: []

redis:
  image: redis:7.4.2-alpine
  storage: 10Gi
  # To use a Redis of your own, name a Secret with its `url`, and say where it is.
  external: {secret: "", cidr: 10.0.0.0/8, port: 6379}

# A Prometheus and a Grafana of the mesh's own.
monitoring:
  enabled: true
  prometheusImage: prom/prometheus:v3.5.0
  grafanaImage: grafana/grafana:12.1.0

# A PodMonitor and the alerts, for the Prometheus Operator.
podMonitor:
  enabled: false

gateway:
  # Your Gateway, to give all four services one address: [{name: gateway, namespace: gateway}]
  parentRefs: []

tracing:
  # An OTLP/gRPC collector, in a namespace labelled nightmesh/monitoring=true.
  endpoint: ""
  port: 4317
