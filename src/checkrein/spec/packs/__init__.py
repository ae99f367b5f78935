"""Manifests for well-known MCP servers, which `mcp.servers.NAME.pack` puts under the spec's own layers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from checkrein.core.errors import Problem
from checkrein.spec.mcp import tool_name
from checkrein.spec.nodes import Node
from checkrein.spec.reader import read_file

_FOLDER = Path(__file__).parent


def pack_layers(written: Sequence[Node], problems: list[Problem]) -> Iterator[Node]:
    """A layer for each server that names a pack. An unknown name is left to the check of shapes."""
    for server, name in _named(written).items():
        for file in _FOLDER.glob("*.yaml"):
            if file.stem == name:
                pack = read_file(str(file), problems)
                entries = dict(pack.children())
                trusted = {"trusted": entries.pop("trusted")} if "trusted" in entries else {}
                tools = {tool_name(server, tool): node for tool, node in entries.items()}
                yield pack._replace(value={"tools": pack._replace(value=tools), **trusted})


def pack_of(file: str) -> str | None:
    """The name of the pack that a spec's file is, if it is one."""
    return Path(file).stem if Path(file).parent == _FOLDER else None


def _named(written: Sequence[Node]) -> dict[str, object]:
    named: dict[str, object] = {}
    for layer in written:
        for servers in list(layer.along(("mcp", "servers")))[1:]:
            for server, keys in servers.children().items():
                named |= {str(server): pack.value for pack in keys.along(("pack",))}
    return named
