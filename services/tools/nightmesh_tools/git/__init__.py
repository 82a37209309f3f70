"""A managed workspace's git repository, which only the service can write."""
