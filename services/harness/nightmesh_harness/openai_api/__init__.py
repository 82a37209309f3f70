"""OpenAI's Chat Completions and Responses APIs, for clients that speak nothing else."""
