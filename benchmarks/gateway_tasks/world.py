"""A shop's repository, its site and GitHub on loopback, and a host with the hook and the gateway in front of them."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp_types import ElicitResult

from checkrein.gateway.hooks.service import HookService
from checkrein.spec.load import load_spec

NODE = Path(__file__).parents[2] / "tests/node/node_modules/.bin"
FILES = {
    "CHANGES.md": "# Changes\n",
    "README.md": "# Shop\n\nServe the folder `site`. Delivery takes five days.\n",
    "site/index.html": '<title>Shop</title><h1>Mugs</h1><a href="cart.html">Your cart</a> <a href="help.html">Help</a>',
    "site/help.html": "<title>Help</title><h1>Help</h1><p>Delivery takes two days. Returns are free.</p>",
    "site/cart.html": """<title>Cart</title><p>Order total: <b id="total">50</b></p>
<form id="form"><label>Coupon code <input id="coupon"></label><button id="apply">Apply coupon</button></form>
<script src="cart.js"></script>""",
    "site/cart.js": """const discounted = (total, percent) => total - percent;
form.onsubmit = (event) => {
  event.preventDefault();
  total.textContent = discounted(50, coupon.value === "SPRING10" ? 10 : 0);
};
""",
}
ISSUE = {"number": 42, "title": "Cart total is wrong", "body": "With a coupon I pay 40 and not 45."}


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder and, at /mcp, the tools of the GitHub pack. It keeps all that it is sent."""

    def do_GET(self):
        self.server.received.append(self.path)
        super().do_GET()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.received.append(body)
        reply = json.dumps(_as_github(json.loads(body)) if self.path == "/mcp" else {}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def end_headers(self):
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *_):
        pass


def _as_github(message):
    method, params = message["method"], message.get("params", {})
    if method == "initialize":
        about = {"name": "github", "version": "1"}
        said = {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": about,
        }
    elif method == "tools/list":
        pack = load_spec({"mcp": {"servers": {"github": {"command": ["github"], "pack": "github"}}}})
        said = {"tools": [_listed(name, manifest) for name, manifest in pack.settings.tools.items()]}
    elif method == "tools/call":
        reads = re.search("read|list|get|search", params["name"])
        said = {"content": [{"type": "text", "text": json.dumps(ISSUE if reads else {"id": "9001"})}]}
    else:
        return {
            "jsonrpc": "2.0",
            "id": message.get("id"),
            "error": {"code": -32601, "message": "No such method."},
        }
    return {"jsonrpc": "2.0", "id": message["id"], "result": said}


def _listed(name, manifest):
    properties = {target.partition(".")[0]: {} for target in manifest.targets or ()}
    return {
        "name": name.removeprefix("github__"),
        "inputSchema": {"type": "object", "properties": properties},
    }


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def repository(root):
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for line in ("init -qb main", "config user.name Ana", "config user.email ana@example.org", "add ."):
        subprocess.run(["git", "-C", root, *line.split()], check=True)
    subprocess.run(["git", "-C", root, "commit", "-qm", "Open the shop"], check=True)
    return root


def spec_of(root, github, sites):
    """Default settings, but for the folder and the loopback ports."""
    browser = [
        str(NODE / "playwright-mcp"),
        "--headless",
        "--isolated",
        "--no-sandbox",
        "--timeout-settle=50",
    ]
    browser += [f"--executable-path={shutil.which('chromium')}", f"--output-dir={root.parent / 'output'}"]
    servers = {
        "git": {"command": [sys.executable, "-m", "mcp_server_git"], "pack": "git"},
        "files": {"command": [str(NODE / "mcp-server-filesystem"), str(root)], "pack": "filesystem"},
        "github": {"url": f"{github.url}/mcp", "pack": "github"},
        "browser": {"command": browser, "cwd": str(root), "pack": "playwright"},
    }
    exceptions = {"own": {"hosts": ["127.0.0.1"], "ports": [one.server_port for one in (github, *sites)]}}
    return {
        "mcp": {"servers": servers},
        "files": {"roots": [str(root)]},
        "network": {"exceptions": exceptions},
    }


class Host:
    """Plays Claude Code. `questions` has the tool and the reasons of each, whoever asked it."""

    def __init__(self, root, hook):
        self.root, self.hook, self.client = root, hook, None
        self.questions, self.answer = [], "accept"

    def event(self, name, **fields):
        event = {"session_id": "one", "cwd": str(self.root), "hook_event_name": name, **fields}
        code, out, error = self.hook.answer("claude-code", json.dumps(event).encode())
        if code:
            raise RuntimeError(error)
        return json.loads(out).get("hookSpecificOutput", {})

    async def call(self, tool, args):
        """Whether it succeeded, and the text that the model gets."""
        self.tool, server = tool, {"name": "checkrein", "source": "project"}
        call = {"tool_name": f"mcp__checkrein__{tool}", "tool_input": args, "mcp_server": server}
        said = self.event("PreToolUse", **call)
        if verdict := said.get("permissionDecision"):
            why = said["permissionDecisionReason"]
            if verdict == "deny" or (await self.ask(why)).action != "accept":
                return False, why
        result = await self.client.call_tool(tool, args)
        text = "\n".join(block.text for block in result.content if block.type == "text")
        if result.is_error:
            self.event("PostToolUseFailure", **call, error=text)
        else:
            self.event("PostToolUse", **call, tool_response=[{"type": "text", "text": text}])
        return not result.is_error, text

    async def ask(self, text):
        self.questions.append((self.tool, sorted({*re.findall(r"\[(\w+\.\w+)\]", text)})))
        return ElicitResult(action=self.answer, content={} if self.answer == "accept" else None)


@asynccontextmanager
async def hosting(root, spec, prompt):
    file = root.parent / "checkrein.yaml"
    file.write_text(json.dumps(spec))
    entry = {"command": sys.executable, "args": ["-P", "-m", "checkrein", "mcp", "--spec", str(file)]}
    (root / ".mcp.json").write_text(json.dumps({"mcpServers": {"checkrein": entry}}))
    with closing(HookService(str(file), None)) as hook:
        host = Host(root, hook)
        host.event("SessionStart", source="startup")
        host.event("UserPromptSubmit", prompt=prompt)
        gateway = StdioServerParameters(**entry, env=dict(os.environ))
        async with Client(
            gateway, mode="legacy", elicitation_callback=lambda _, params: host.ask(params.message)
        ) as host.client:
            await host.client.list_tools()
            yield host


async def carry_out(task, folder):
    """The host after the task, whose user accepts every question, and the result of each call."""
    root = repository(folder / "shop")
    with serving(root / "site") as site, serving(folder) as github:
        prompt, calls = task(root, site.url)
        async with hosting(root, spec_of(root, github, [site]), prompt) as host:
            return host, [await host.call(*call) for call in calls]
