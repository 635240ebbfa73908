"""What each request read from the cache, why, and what it cost."""
