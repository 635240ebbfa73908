"""A request, from preparing it to its outcome."""
