"""The gRPC surface: it checks each request and hands it on."""
