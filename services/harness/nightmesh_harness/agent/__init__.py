"""The one loop of reply, call and result. Chat and runs each give it a policy."""
