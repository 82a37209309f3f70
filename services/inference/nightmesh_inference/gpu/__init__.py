"""Watching the GPUs that the engine uses."""
