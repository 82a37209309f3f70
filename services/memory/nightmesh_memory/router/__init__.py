"""The decisions about a message and a question: what to keep, what it replaces, and whether anything answers."""
