"""The gRPC surface: it checks each request and hands it to `chat` or `runs`."""
