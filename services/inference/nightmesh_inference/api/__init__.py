"""The gRPC surface: it admits each request and hands it to the engine."""
