"""JSON-RPC connections."""
