"""vLLM in this process. The default where it and a GPU are present."""
