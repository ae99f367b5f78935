"""Loopback servers that follow each provider's documented format, for use with the real SDKs."""

from tests.providers.server import KINDS, Server, serve
from tests.providers.step import Step

__all__ = ["KINDS", "Server", "Step", "serve"]
