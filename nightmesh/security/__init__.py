"""Tokens, certificates and the folder that keeps their keys."""
