"""Running probes."""
