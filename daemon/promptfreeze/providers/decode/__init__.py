"""From a provider's answer to a reply, its usage or its error."""
