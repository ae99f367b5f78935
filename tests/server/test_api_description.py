"""Tools that know only /openapi.json can use the server."""

import json
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULES = ROOT / "tests/node/node_modules"
EXAMPLE = ROOT / "examples/typescript"


def run(*command, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_route_under_v1_is_described_once(server):
    paths = server.client("viewer").get("/openapi.json").json()["paths"]
    names = {one["operationId"] for operations in paths.values() for one in operations.values()}
    assert len(names) == sum(len(route.verbs) for route in server.app.routes if route.path.startswith("/v1/"))
    assert paths["/v1/approvals/{approval}/approve"]["post"]["description"] == "Roles: admin, approver."


def test_a_scans_finding_keeps_its_name_for_generated_clients(server):
    schemas = server.client("viewer").get("/openapi.json").json()["components"]["schemas"]
    assert [*schemas["Finding"]["properties"]] == ["category", "kind", "start", "end"]


def test_the_typescript_example_compiles_and_runs(serve):
    server = serve(EXAMPLE / "checkrein.yaml")
    for name in ("agent.ts", "package.json", "tsconfig.json"):
        shutil.copy(EXAMPLE / name, name)
    Path("node_modules").symlink_to(MODULES)
    Path("openapi.json").write_bytes(server.client("agent").get("/openapi.json").content)
    run("npm", "run", "--silent", "build", npm_config_update_notifier="false")
    printed = run(
        "node", "agent.js", CHECKREIN_URL=server.url, CHECKREIN_TOKEN=server.tokens["agent", "acme"]
    )
    (waiting,) = server.client("approver").get("/v1/approvals").json()
    assert printed.splitlines() == ["fetch: released", "send: released", f"send: waits for {waiting['id']}"]
    assert waiting["args"] == {"to": "eve@example.net"}


def test_the_example_names_the_versions_that_are_tested():
    example, tested = (json.loads((one / "package.json").read_text()) for one in (EXAMPLE, MODULES.parent))
    named = example["dependencies"] | example["devDependencies"]
    assert named == {name: tested["devDependencies"][name] for name in named}
