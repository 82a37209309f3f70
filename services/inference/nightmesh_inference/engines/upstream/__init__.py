"""The `openai` engine: a model behind an OpenAI-compatible server, such as vLLM's, llama.cpp's or Ollama."""
