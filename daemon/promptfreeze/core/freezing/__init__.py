"""What is frozen for an agent that builds its own requests."""
