"""Finding candidate records: the index of each user, the cache of those indexes, and ranking."""
