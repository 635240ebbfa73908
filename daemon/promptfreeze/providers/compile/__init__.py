"""From a prompt and a history to a request's bytes."""
