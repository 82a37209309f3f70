"""The `vllm` engine measured beside `vllm serve`: `python -m nightmesh.diagnostics.gpu_benchmark`."""
