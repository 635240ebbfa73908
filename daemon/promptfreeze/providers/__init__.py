"""Pure translation to and from each provider API."""
