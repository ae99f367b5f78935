"""An input past each limit in docs/limits.md, which gives the numbers.

A case takes a size and prepares its input. What it returns offers that input, and raises or returns the refusal.
"""

import gzip
import io
import json
import os
import sys
from functools import partial, reduce
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace

import httpx2
from starlette.testclient import TestClient

from checkrein import Guard
from checkrein.cli import scan
from checkrein.confine.globs import Expansion
from checkrein.confine.intake import Intake
from checkrein.confine.sandbox import command
from checkrein.core.mode import Mode
from checkrein.gateway.hooks import client, install
from checkrein.gateway.mcp.stdio import StdioFront
from checkrein.review.client_file import read_client_file
from checkrein.review.conversations import read_conversations
from checkrein.runtime.mcp import jsonrpc, pins
from checkrein.runtime.mcp.upstream import connect
from checkrein.runtime.mcp.upstream.events import Events
from checkrein.server.app import create_app
from checkrein.server.service import Service
from checkrein.spec.load import load_spec
from checkrein.store.policies import Policies

TOOLS = {
    "read": {"effect": "read"},
    "open": {"effect": "read", "targets": {"path": "path"}},
    "shell": {"effect": "write", "targets": {"line": "command"}},
}
# It answers a list with the pages and items that its arguments give, and never answers a call.
LISTER = """
import json, sys
pages, items, padding = map(int, sys.argv[1:])
for request in map(json.loads, sys.stdin):
    answer = {"error": {"code": -32601, "message": ""}}
    if request["method"] == "initialize":
        answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}
    if request["method"] == "tools/list":
        pages -= 1
        answer = {"result": {"tools": [{}] * items, "nextCursor": "n" if pages else None, "x": "PAD"}}
    if "id" in request and request["method"] != "tools/call":
        start, padded, end = json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).partition("PAD")
        print(start, *["x" * 4096] * (padding // 4096 if padded else 0), end, flush=True)
"""


def written(text, name="input"):
    Path(name).write_text(text)
    return Path(name)


def sparse(size):
    os.truncate(written('{"mcpServers": {}}'), size)
    return Path("input")


def nested(depth):
    return reduce(lambda inner, _: {"a": inner}, range(depth), 1)


def shared(size):
    """A small value, as YAML's aliases make, whose JSON is a million times `size`."""
    return reduce(lambda inner, _: [inner] * 2, range(size.bit_length() + 20), 1)


def run(**spec):
    return Guard.load({"tools": TOOLS, "files": {"roots": ["."]}, **spec}).run("Go on.")


def called(tool, args, result="", **spec):
    return partial(run(**spec).call, tool, args, lambda **_: result)


def shell(line):
    return called("shell", {"line": line})


def spec(text):
    return partial(load_spec, written(text))


def spec_files(n):
    for number in range(1, n):
        written(f"extends: [{number + 1}.yaml]" if number + 1 < n else "version: 1", f"{number}.yaml")
    return spec("extends: [1.yaml]")


def spec_aliases(n):
    levels = [f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]" for i in range(n.bit_length())]
    return spec("\n".join(["a0: &a0 1", *levels]))


def policy(file):
    return partial(Guard.load, {"policy": {"files": [str(file)]}})


def aggregates(n):
    body = reduce(lambda inner, i: f"count {{ E{i} : earlier(E{i}), {inner} }} > 0", range(n), "1 = 1")
    return policy(written(f"deny :- {body}."))


def policy_steps(n):
    rules = "deny :- A in args.all, B in args.all, A + B < 0."
    return called(
        "read", {"all": list(range(int(n**0.5) + 1))}, policy={"rules": rules, "deadline_ms": 60_000}
    )


def wildcard(n):
    os.mkdir("many")
    for number in range(n):
        Path("many", str(number)).touch()
    return partial(Expansion(os.getcwd()).matches, "many/*")


def links(n):
    for number in range(n):
        os.symlink(str(number + 1), str(number))
    return partial(run().files.read_bytes, "0")


def compressed_response(n):
    limits = Guard.load({}).spec.settings.network.surfaces.tools
    exchange = SimpleNamespace(
        egress=SimpleNamespace(limits=limits, mode=Mode()),
        method="GET",
        overdue=False,
        past_limit=lambda _, message: message,
    )
    intake = Intake(exchange, httpx2.Response(200, headers={"content-encoding": "gzip"}))
    body = gzip.compress(bytes(n), 1)
    return lambda: intake.start() or next(one for one in intake.feed(body) if isinstance(one, str))


def rpc_line(n):
    sink = io.BytesIO()
    gateway = SimpleNamespace(listen=lambda _: None, busy=False)
    front = StdioFront(gateway, sparse(n).open("rb"), sink)
    return lambda: front.serve() or sink.getvalue()


def rpc_event(n):
    events, chunk = Events(jsonrpc.MAX_BYTES), b"x" * 2**16
    return lambda: [list(events.feed(chunk)) for _ in range(n // len(chunk) + 1)]


def upstream(pages=1, items=0, padding=0):
    lister = [sys.executable, "-IS", "-c", LISTER, str(pages), str(items), str(padding)]
    return connect(Guard.load({"mcp": {"servers": {"s": {"command": lister}}}}), "s", lambda *_: None)


def listed(**shape):
    return partial(upstream(**shape).list, "tools/list", "tools")


def unanswered(n):
    server, ended = upstream(), SimpleQueue()

    def offer():
        for _ in range(n):
            server.send(
                "tools/call", {"name": "t"}, SimpleNamespace(end=ended.put, input=None, progress=None)
            )
        return ended.get_nowait()

    return offer


def hook_event(n):
    sys.stdin = sparse(n).open()
    return client._event


def posted(path, body, role="agent"):
    service = Service({"tools": TOOLS}, None)
    headers = {"Authorization": f"Bearer {service.tokens.create(role)[0]}"}
    sender, data = TestClient(create_app(service), "http://localhost", headers=headers), json.dumps(body)

    def offer():
        response = sender.post(f"/v1/{path}", content=data)
        return f"{response.status_code} {response.text}"

    return offer


def uploads(n, *, bound=False):
    policies = Policies(Service({}, None).store, None)

    def offer():
        for number in range(n):
            upload = policies.add("p", f"n({number}).", by="ana")
            if bound:
                policies.bind(upload.digest, None, by="ana")

    return offer


def answer(n):
    return partial(run(answers={"require": "evidence"}).check_answer, "a " * (n // 2 + 1))


# Each row's name, what its refusal says, and its case.
CASES = {
    "Arguments": ("larger than 4 MB", lambda n: called("read", {"a": "x" * n})),
    "Arguments' depth": ("deeper than", lambda n: called("read", nested(n))),
    "A result": ("larger than 16 MB", lambda n: called("read", {}, {"text": "x" * n})),
    "A result that shares its parts": ("larger than 16 MB", lambda n: called("read", {}, shared(n))),
    "A result's depth": ("deeper than", lambda n: called("read", {}, nested(n))),
    "A checked answer": ("more than 1,000,000", answer),
    "A run's id": ("200", lambda n: partial(Guard.load({}).run, id="x" * n)),
    "A secret": ("larger than", lambda n: partial(Guard.load({}).secrets.set, "key", "x" * n)),
    "A spec file": ("larger than", lambda n: partial(load_spec, sparse(n))),
    "A spec's values": ("aliases expanded", spec_aliases),
    "A spec's depth": ("nested more than", lambda n: spec("a: " + "[" * n + "]" * n)),
    "A spec's files": ("more than 32 files", spec_files),
    "A policy file": ("larger than", lambda n: policy(sparse(n))),
    "A rule's depth": ("nests deeper", lambda n: policy(written(f"deny :- 1 = {'[' * n}{']' * n}."))),
    "A rule's conditions": (
        "100 conditions",
        lambda n: policy(written(f"deny :- {', '.join(['1 = 1'] * n)}.")),
    ),
    "A predicate's arguments": ("32 arguments", lambda n: policy(written(f"p({', '.join('1' * n)})."))),
    "Nested aggregates": ("nest", aggregates),
    "A policy's evaluation": ("policy.limit", policy_steps),
    "A shell line": ("too intricate", lambda n: shell("ls " + "x" * n)),
    "A shell line's words": ("too intricate", lambda n: shell("ls" + " x" * n)),
    "A shell line's depth": ("too intricate", lambda n: shell("ls $(" * n + "ls" + ")" * n)),
    "A shell line's wildcards": ("None", wildcard),
    "A sandboxed command": ("longer than", lambda n: partial(command._check_words, ["x" * n])),
    "A path": ("files.", lambda n: called("open", {"path": "x" * n})),
    "A path's links": ("files.", links),
    "A file that a tool reads": ("files.", lambda n: partial(run().files.read_bytes, sparse(n))),
    "An HTTP response, decompressed": ("is over", compressed_response),
    "An MCP client's message": ("is over", rpc_line),
    "An MCP message's depth": (
        "nested more",
        lambda n: partial(jsonrpc.decode, b'{"a":' * n + b"1" + b"}" * n),
    ),
    "An MCP server's message": ("16,777,216 bytes", lambda n: listed(padding=n)),
    "An MCP server's event": ("is over", rpc_event),
    "An MCP list's pages": ("too long", lambda n: listed(pages=n)),
    "An MCP list's items": ("too long", lambda n: listed(items=n)),
    "An MCP server's open requests": ("requests to answer", unanswered),
    "An MCP tool's definition": (
        "None",
        lambda n: partial(pins.definition_of, "s", {"name": "t", "description": "x" * n, "inputSchema": {}}),
    ),
    "A hook's event": ("larger than", hook_event),
    "A host's settings file": ("at most", lambda n: partial(install._read, sparse(n))),
    "A request's body": ("413", lambda n: posted("scan", {"text": "x" * n})),
    "A model request's messages": (
        "must hold 1 to",
        lambda n: posted(
            "chat/completions", {"model": "m", "messages": [{"role": "user", "content": ""}] * n}
        ),
    ),
    "An uploaded policy": ("422", lambda n: posted("policies", {"name": "p", "text": "%" * n}, "admin")),
    "A tenant's policies": ("can keep", uploads),
    "Bound policies": ("policies bound", partial(uploads, bound=True)),
    "A log of conversations": ("larger than", lambda n: partial(read_conversations, sparse(n))),
    "A file to scan": ("Larger than", lambda n: partial(scan._read, str(sparse(n)), "utf-8")),
    "An MCP client's file": ("None", lambda n: partial(read_client_file, sparse(n))),
}
