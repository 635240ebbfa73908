"""Pointing an agent at the gateway, and running it."""
