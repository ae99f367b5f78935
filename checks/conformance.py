"""Runs MCP's official conformance suite against a server, directly and through the gateway.

    checks/loopback-only.sh python -m checks.conformance node_modules/.bin/conformance

Install `@modelcontextprotocol/conformance@0.2.0-alpha.12` from npm first. It needs Node.js 22.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.requests import Request

from checkrein import Guard
from checkrein.gateway.mcp.http import app, listen
from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.upstream import connect
from checkrein.store.tokens import Tokens

SERVER = "s"  # short, since a long name would be cut
PREFIX = f"{SERVER}__"
# docs/mcp.md gives the reasons.
REFUSED = {
    "input-required-result-basic-list-roots",
    "input-required-result-multiple-input-requests",
    "input-required-result-ignore-extra-params",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", nargs="+", help="the suite's command")
    options, faults = parser.parse_args(), 0
    with server() as port:
        for revision in (jsonrpc.HANDSHAKES[-1], jsonrpc.STATELESS):
            names = required(options.suite, revision)
            direct = complaints(options.suite, revision, names, f"http://127.0.0.1:{port}/mcp")
            with gateway(port) as url:
                through = complaints(options.suite, revision, names, url)
            passed = [sum(not said for said in run.values()) for run in (direct, through)]
            print(
                f"{revision}: of {len(names)}, {passed[0]} pass directly and {passed[1]} through the gateway"
            )
            for name in names:
                for route, said in ("directly", direct[name]), ("gateway", through[name]):
                    if said:
                        print(f"  {name} ({route}): {' | '.join(said)}")
                faults += bool(through[name]) != (name in REFUSED)
    raise SystemExit(bool(faults))


def required(suite: list[str], revision: str) -> list[str]:
    """The server scenarios that count for a revision."""
    listing = subprocess.check_output([*suite, "list", "--requirements", revision], text=True)  # noqa: S603
    section = re.search(r"^Server .*\n((?:  - .*\n)+)", listing, re.MULTILINE)
    return re.findall(r"- (\S+)", section[1])


def complaints(suite: list[str], revision: str, names: list[str], url: str) -> dict[str, list[str]]:
    """Each scenario's failures and warnings."""
    found = {name: ["It did not run."] for name in names}
    with tempfile.TemporaryDirectory() as folder:
        command = [*suite, "server", "--url", url, "--requirements", revision, "--output-dir", folder]
        subprocess.run(command, capture_output=True, check=False)  # noqa: S603
        for file in Path(folder).rglob("checks.json"):
            name = re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]
            if name in found:
                bad = [one for one in json.loads(file.read_text()) if one["status"] in ("FAILURE", "WARNING")]
                found[name] = [f"{one['status']} {one['id']}: {one.get('errorMessage')}" for one in bad]
    return found


@contextmanager
def server() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, str(Path(__file__).with_name("conformance_server.py"))]
    environment = os.environ | {"PORT": str(port)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:  # noqa: S603
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


@contextmanager
def gateway(port: int) -> Iterator[str]:
    """With the default checks. Sampling is allowed, and each tool has a manifest as a read."""
    spec = {
        "mcp": {"servers": {SERVER: {"url": f"http://127.0.0.1:{port}/mcp", "sampling": "allow"}}},
        "network": {"exceptions": {SERVER: {"hosts": ["127.0.0.1"], "ports": [port]}}},
    }
    with tempfile.TemporaryDirectory() as state, listen("127.0.0.1", 0) as listener:
        with (
            closing(Guard.load(spec, state=state)) as guard,
            closing(connect(guard, SERVER, print)) as upstream,
        ):
            tools = {
                PREFIX + tool["name"]: {"effect": "read"} for tool in upstream.list("tools/list", "tools")
            }
        with closing(Guard.load(spec | {"tools": tools}, state=state)) as guard:
            front = adapted(app(guard), Tokens(guard.store).create("agent")[0])
            web = uvicorn.Server(
                uvicorn.Config(front, log_config=None, ws="none", timeout_graceful_shutdown=1)
            )
            thread = threading.Thread(target=web.run, args=([listener],))
            thread.start()
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            finally:
                web.should_exit = True
                thread.join()


def adapted(inner, token: str):
    """The suite sends no token, and knows tools and prompts by their own names. Nothing else is changed."""

    async def outer(scope, receive, send) -> None:
        if scope["type"] != "http":
            await inner(scope, receive, send)
            return
        body = await Request(scope, receive).body()
        with suppress(ValueError, KeyError, TypeError):
            message = json.loads(body)
            named = message["params"]["ref"] if "ref" in message["params"] else message["params"]
            own, named["name"] = named["name"].encode(), PREFIX + named["name"]
            body = json.dumps(message).encode()
            renamed = {(b"mcp-name", own): (b"mcp-name", PREFIX.encode() + own)}
            scope["headers"] = [renamed.get(header, header) for header in scope["headers"]]
        scope["headers"] = [*scope["headers"], (b"authorization", f"Bearer {token}".encode())]
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> dict:
            return unread.pop() if unread else await receive()

        async def unprefixed(event: dict) -> None:
            if "headers" in event:
                event["headers"] = [header for header in event["headers"] if header[0] != b"content-length"]
            if "body" in event:
                event["body"] = event["body"].replace(f'"name":"{PREFIX}'.encode(), b'"name":"')
            await send(event)

        await inner(scope, replay, unprefixed)

    return outer


if __name__ == "__main__":
    main()
