"""Standard LSP features."""
