"""Tasks of agents that build their own requests."""
