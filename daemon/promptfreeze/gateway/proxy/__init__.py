"""The process that the agent's bytes pass through."""
