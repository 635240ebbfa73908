"""A task's frozen prompt, and whether it is still fresh."""
