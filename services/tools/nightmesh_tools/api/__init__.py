"""The gRPC surface: the servicer, and the same calls as tools that a model can use."""
