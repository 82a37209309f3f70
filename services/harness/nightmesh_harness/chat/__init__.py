"""Chat. Start with `turn.py`, which takes one request from top to bottom: recall, prompt, act, record."""
