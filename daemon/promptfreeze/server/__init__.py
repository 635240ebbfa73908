"""JSON-RPC connections and the standard LSP features."""
