"""Records, and the rules for versions, hiding and erasure. It reads no sentence, runs no model and does no I/O."""
