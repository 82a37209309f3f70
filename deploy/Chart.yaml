apiVersion: v2
name: nightmesh
description: A self-hosted gRPC mesh that makes an agent on a small local model dependable.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
