"""The spec's MCP servers: connections, pins and results, for the gateway and for `run.chat`."""
