"""A loopback HTTP front that observes unmodified agents."""
