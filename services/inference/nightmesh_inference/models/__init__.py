"""What a local engine knows of a model apart from its weights: its family, tokenizer and chat template."""
