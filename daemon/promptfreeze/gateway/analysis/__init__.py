"""The second process, which reads copies of model calls."""
