"""Counting, adding and sorting, which a small model gets wrong in its head."""
