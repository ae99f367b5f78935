"""Findings about tools and servers: their pins and their targets."""

import os
import re
from collections.abc import Iterator

from checkrein.engine.tool import Tools
from checkrein.runtime.findings.finding import DoctorFinding, listed

# Programs that fetch what they run, by the words that start them.
_FETCHERS = (("npx",), ("bunx",), ("uvx",), ("pnpm", "dlx"), ("yarn", "dlx"), ("pipx", "run"))
_CONTAINERS = (("docker", "run"), ("podman", "run"))
_EXACT_VERSION = re.compile(r"(?:@v?\d+\.\d+\.\d+[\w.+-]*|==\d[\w.+!-]*|[@#][0-9a-f]{40})\Z")
_IMAGE_DIGEST = re.compile(r"@sha256:[0-9a-f]{64}\Z")


def pins(tools: Tools) -> Iterator[DoctorFinding]:
    unpinned = []
    for name, tool in tools.items():
        pinned, path = tool.manifest.digest, ("tools", name, "digest")
        # The gateway adds a server's operations, such as `prompts/get`, whether or not anyone wants them.
        operation = "/" in name and name not in tools.spec.settings.tools
        if operation or not tool.manifest.enabled or pinned == tool.digest:
            continue
        fix = f"Review its definition, then set `digest: {tool.digest}`."
        if tool.manifest.args_schema is None:
            fix += " If a decorator completes it, run the doctor with --guard first."
        if pinned:
            message = f"`{name}` has changed since it was pinned, so every call is denied."
            yield DoctorFinding("pin_mismatch", "error", name, message, fix, path)
        elif tools.spec.settings.require.digests:
            message = f"`{name}` lacks the pin that the spec requires, so every call is denied."
            yield DoctorFinding("pin_missing", "error", name, message, fix, path)
        else:
            unpinned.append(name)
    if unpinned:
        message = f"A change to the definition of {listed(unpinned)} would go unnoticed."
        fix = "Give each a `digest`. `checkrein explain` shows them, and `tools pin` pins a server's."
        yield DoctorFinding("unpinned_tools", "note", "tools", message, fix, ("tools",))


def floating_servers(tools: Tools) -> Iterator[DoctorFinding]:
    for name, server in tools.spec.settings.mcp.servers.items():
        program, *arguments = server.command or [""]
        words = (os.path.basename(program), *arguments)
        for starts, pin in ((_FETCHERS, _EXACT_VERSION), (_CONTAINERS, _IMAGE_DIGEST)):
            if any(words[: len(start)] == start for start in starts) and not any(map(pin.search, arguments)):
                yield DoctorFinding(
                    "unpinned_server",
                    "warning",
                    name,
                    f"The server `{name}` runs whichever release `{words[0]}` fetches.",
                    "Name an exact version, as in `package@1.2.3` or `package==1.2.3`, or an image's digest.",
                    ("mcp", "servers", name, "command"),
                )


def missing_targets(tools: Tools) -> Iterator[DoctorFinding]:
    for name, tool in tools.items():
        manifest = tool.manifest
        if manifest.enabled and manifest.effect != "read" and manifest.targets is None and tool.flow.applies:
            yield DoctorFinding(
                "no_targets",
                "warning",
                name,
                f"`{name}` has a side effect and no `targets`, so none of its arguments can be traced.",
                "List the arguments that say where it acts, or write `targets: {}` if there are none.",
                ("tools", name),
            )
