"""Testing whether a route really caches."""
