"""Deciding what a message states or asks to forget, and which records answer a question."""
