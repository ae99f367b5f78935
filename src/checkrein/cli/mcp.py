"""`checkrein mcp`: stand between an MCP client and the spec's servers."""

import getpass
import os
import signal
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli import options
from checkrein.cli.output import COULD_NOT_RUN, complain, say
from checkrein.core.errors import UsageError

if TYPE_CHECKING:
    from checkrein.runtime.guard import Guard
    from checkrein.runtime.mcp.login.redirect import Redirect
    from checkrein.runtime.run import Run

NamedSpec = Annotated[
    Path | None,
    typer.Option("--spec", envvar="CHECKREIN_SPEC", metavar="PATH", help="The spec. It has no default."),
]
ServerName = Annotated[str, typer.Argument(metavar="NAME", help="A server with a `url`.")]

app = typer.Typer(subcommand_metavar="[login | logout]")


@app.callback(invoke_without_command=True)
def mcp(
    context: typer.Context,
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
    if command := context.invoked_subcommand:
        sources = map(context.get_parameter_source, context.params)
        if any(source and source.name == "COMMANDLINE" for source in sources):
            raise UsageError(f"Give the options after `{command}`.")
        return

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


@app.command()
def login(
    name: ServerName,
    browser: Annotated[bool, typer.Option(help="Open the sign-in page, besides printing its URL.")] = True,
    spec: options.Spec = None,
    state: options.State = None,
) -> None:
    """Sign in to a remote server with OAuth, and keep its tokens in the vault."""
    import webbrowser

    from checkrein.runtime.guard import Guard
    from checkrein.runtime.mcp.login.account import Account
    from checkrein.spec.load import DEFAULT_FILE

    def send_user(url: str, redirect: "Redirect") -> None:
        say(f"Sign in to {name} at:")
        say(url)
        if not (browser and webbrowser.open(url)):
            say("A browser on another machine ends at a page that does not load. Paste its address here.")
            threading.Thread(target=_read_pasted, args=(redirect,), daemon=True).start()

    with closing(Guard.load(spec or Path(DEFAULT_FILE), state=state)) as guard:
        made = Account(guard, name).sign_in(send_user, getpass.getuser())
    say(f"Signed in to {name}.")
    if not made.refresh:
        say("No refresh token was issued, so sign in again when the access token expires.")


@app.command()
def logout(name: ServerName, spec: options.Spec = None, state: options.State = None) -> None:
    """Remove a server's tokens from the vault, and revoke them."""
    from checkrein.runtime.guard import Guard
    from checkrein.runtime.mcp.login.account import Account
    from checkrein.runtime.oauth.client import OAuthError
    from checkrein.spec.load import DEFAULT_FILE

    with closing(Guard.load(spec or Path(DEFAULT_FILE), state=state)) as guard:
        try:
            had_login = Account(guard, name).sign_out(getpass.getuser())
        except OAuthError as error:
            complain(f"The tokens are removed, but not revoked. {error} Withdraw the access at the provider.")
            raise typer.Exit(COULD_NOT_RUN) from None
    say(f"Signed out of {name}." if had_login else f"There is no login to {name}.")


def _read_pasted(redirect: "Redirect") -> None:
    # Unbuffered, since Python cannot exit while a thread holds the lock of `sys.stdin`.
    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as lines:
        for line in filter(bytes.strip, lines):
            if redirect.offer(line.decode(errors="replace")):
                return
            complain("That is not the address that this sign-in ends at.")


def _serve_stdio(guard: "Guard", run: "Run", state: str | None) -> None:
    from checkrein.gateway.mcp.gateway import Gateway
    from checkrein.gateway.mcp.stdio import StdioFront
    from checkrein.runtime.host_link import HostLink

    # The protocol gets its own descriptors, so that nothing printed by a library can enter it.
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with closing(Gateway(guard, run, state, HostLink(run))) as gateway:
        StdioFront(gateway, source, sink).serve()
