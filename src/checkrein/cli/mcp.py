"""`checkrein mcp`: stand between an MCP client and the spec's servers."""

import os
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli import options
from checkrein.core.errors import UsageError

if TYPE_CHECKING:
    from checkrein.runtime.guard import Guard
    from checkrein.runtime.run import Run

NamedSpec = Annotated[
    Path | None,
    typer.Option("--spec", envvar="CHECKREIN_SPEC", metavar="PATH", help="The spec. It has no default."),
]


def mcp(
    spec: NamedSpec = None,
    state: options.State = None,
    agent: options.Agent = None,
    tenant: options.Tenant = None,
    principal: options.Principal = None,
    roles: options.Roles = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="Serve streamable HTTP instead of stdio."),
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="With --port, where to listen.")] = "127.0.0.1",
    allow_hosts: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-host", metavar="NAME", help="With --port, a name that clients use. Repeatable."
        ),
    ] = None,
) -> None:
    """Guard the spec's MCP servers, as one server."""
    from checkrein.gateway.mcp.gateway import open_run
    from checkrein.runtime.guard import Guard
    from checkrein.spec.load import MODEL, require_reach

    if spec is None:
        raise UsageError(
            "Name the spec with --spec or CHECKREIN_SPEC. The gateway starts the commands in it, so it never "
            "takes one from the working folder, which a cloned repository could supply."
        )
    if port is not None and (agent or tenant or principal or roles):
        raise UsageError("With --port, each token says who calls. See `checkrein tokens create`.")
    with closing(Guard.load(spec, state=state)) as guard:
        require_reach(guard.spec, "The MCP gateway", MODEL)
        settings = guard.spec.settings
        if not settings.mcp.servers:
            raise UsageError("The spec has no `mcp.servers`. `checkrein init --from FILE` drafts them.")
        if port is not None:
            from checkrein.gateway.mcp.http import serve

            serve(guard, host, port, hosts=allow_hosts or ())
            return
        if settings.agents and agent not in settings.agents and (agent or len(settings.agents) > 1):
            raise UsageError(f"Give --agent one of the spec's agents: {', '.join(settings.agents)}.")
        with closing(
            open_run(guard, agent=agent, tenant=tenant, principal=principal, roles=roles or ())
        ) as run:
            _serve_stdio(guard, run, str(guard.store.backend) if state else None)


def _serve_stdio(guard: "Guard", run: "Run", state: str | None) -> None:
    from checkrein.gateway.mcp.gateway import Gateway
    from checkrein.gateway.mcp.stdio import StdioFront

    # The protocol gets its own descriptors, so that nothing printed by a library can enter it.
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with closing(Gateway(guard, run, state)) as gateway:
        StdioFront(gateway, source, sink).serve()
