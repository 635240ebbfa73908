"""The wire contract of promptfreeze, and its Python client.

This module imports nothing, because the relay loads it at every editor start.
"""

VERSION = "0.2.0"
PROTOCOL_VERSION = 1
PREFIX = "promptfreeze/"
