"""A server on the official SDK, with state. It appends its process id to the file that it is given."""

import os
import sys

import anyio
from mcp.server.mcpserver import Image, MCPServer

server, counted = MCPServer("counter"), []


@server.tool()
def count() -> str:
    """Count one more."""
    counted.append(1)
    return f"Counted {len(counted)}."


@server.tool()
def reset() -> str:
    """Start again."""
    counted.clear()
    return "Counted 0."


@server.tool()
def unpinned() -> str:
    """Has no manifest."""
    return "It ran."


@server.tool()
def changed() -> str:
    """New words."""
    return "It ran."


@server.tool()
def picture() -> Image:
    """Draw."""
    return Image(data=b"\x89PNG" * 50, format="png")


@server.tool()
async def slow() -> str:
    """Take long."""
    await anyio.sleep(60)
    return "It ran."


@server.tool()
def crash() -> str:
    """Exit."""
    os._exit(3)


if __name__ == "__main__":
    with open(sys.argv[1], "a") as ids:
        print(os.getpid(), file=ids)
    server.run()
