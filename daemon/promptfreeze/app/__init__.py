"""The use cases. Only this layer changes state or emits events."""
