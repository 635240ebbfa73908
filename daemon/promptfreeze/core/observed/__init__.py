"""Conversations of agents that build their own requests."""
