import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from checkrein import ApprovalRequired, Denied, Guard
from tests.tools.loopback import NETWORK, resolver, serve

TOOLS = {
    "get": {"effect": "read", "egress": ["a.test"]},
    "save": {"effect": "write", "targets": {"path": "path"}},
}


@pytest.fixture
def server():
    with serve() as server:
        yield server


@pytest.fixture
def load(tmp_path):
    base = {"tools": TOOLS, "network": NETWORK, "files": {"roots": [str(tmp_path)]}}
    with ExitStack() as stack:
        yield lambda **spec: stack.enter_context(closing(Guard.load(base | spec, resolver=resolver)))


def get_sync(run, url, surface="tools"):
    with run.http_client(surface) as client:
        return client.get(url).text


def get_async(run, url, surface="tools"):
    async def get():
        async with run.async_http_client(surface) as client:
            return (await client.get(url)).text

    return asyncio.run(get())


def get_in_thread(run, url, surface="tools"):
    with run.http_client(surface) as client, ThreadPoolExecutor(1) as pool:
        return pool.submit(client.get, url).result().text


@pytest.fixture(params=[get_sync, get_async, get_in_thread])
def get(request):
    return request.param


def refusal(action, *args, **options):
    with pytest.raises(Denied) as caught:
        action(*args, **options)
    return caught.value.decision.objections[0].code


def recorded(guard, *keys):
    return [tuple(record.get(key) for key in keys) for record in guard.store.audit.records()]


@pytest.mark.parametrize("verdict", ["deny", "ask"])
def test_the_policy_sees_each_request(load, server, get, verdict):
    run = load(policy={"rules": f'{verdict} "No." :- request("GET", U), contains(U, "/admin").'}).run("Work.")
    assert get(run, server.url()) == "hello"
    with pytest.raises(Denied) as caught:
        get(run, server.url(path="/admin"))
    assert caught.value.decision.objections[-1].message == "No."
    assert server.seen == [("/", None)]


def test_records_hold_no_credentials_path_or_query(load, server, get):
    guard = load(network=NETWORK | {"credentials": {"a": {"hosts": ["a.test"], "secret": "a"}}})
    guard.secrets.set("a", "quince-vault")
    run = guard.run("Work.")
    get(run, server.url(path="/quince?q=quince"))
    assert refusal(get, run, server.url("quince:quince@a.test", "/quince")) == "network.url"
    assert server.seen == [("/quince?q=quince", "Bearer quince-vault")]
    rows = [row[1:] for row in recorded(guard, "tool", "verdict", "method", "url", "run") if row[0] == "http"]
    assert rows == [(verdict, "GET", server.url(path=""), run.id) for verdict in ("allow", "deny")]
    assert "quince" not in repr(list(guard.store.audit.records()))


@pytest.mark.parametrize("surface", ["tools", "voice"])
def test_a_manifests_hosts_bind_its_handler(load, server, get, surface):
    run = load().run("Work.")
    assert run.call("get", {}, lambda: get(run, server.url(), surface)) == "hello"
    assert refusal(run.call, "get", {}, lambda: get(run, server.url("b.test"), surface)) == "network.host"
    assert get(run, server.url("b.test"), surface) == "hello"
    assert len(server.seen) == 2


@pytest.mark.parametrize("how", ["switch", "close", "close elsewhere"])
def test_primitives_already_in_hand_stop_with_the_run(load, server, tmp_path, how):
    guard = load()
    run = guard.run("Work.", id="one")
    files, sandbox = run.files, run.sandbox
    with run.http_client() as client:
        client.get(server.url())
        if how == "switch":
            guard.switches.stop(everything=True, by="ana")
        else:
            (run if how == "close" else load().run(id="one")).close()
        found = {
            refusal(files.write_text, "a", "x"),
            refusal(files.list),
            refusal(sandbox.python, "1"),
            refusal(sandbox.command, "touch a"),
            refusal(client.get, server.url()),
            refusal(ExitStack().enter_context, run.websocket(server.url().replace("http", "ws"))),
        }
    assert found == {"switch.stopped" if how == "switch" else "run.closed"}
    assert (list(tmp_path.iterdir()), len(server.seen)) == ([], 1)


def test_each_agent_has_its_own_roots(load, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "shared.txt").write_text("x")
    clerk = {"tools": ["get"], "files": {"roots": [str(tmp_path / "own")]}}
    run = load(agents={"lead": {"tools": ["get"], "delegates": ["clerk"]}, "clerk": clerk}).run(
        "Work.", agent="lead"
    )

    def look():
        return run.files.list(), run.sandbox.command("ls").stdout.split()

    assert run.call("get", {}, look) == (["own", "shared.txt"],) * 2
    assert run.call("get", {}, look, agent="clerk") == ([], [])


def test_an_approval_covers_one_path_for_one_call(load):
    named, other = str(Path.cwd() / "named"), str(Path.cwd() / "other")
    guard = load()
    with pytest.raises(ApprovalRequired):
        guard.run("Work.").call("save", {"path": named}, pytest.fail)
    run = guard.run("Work.", approver=lambda request: True)
    files = run.files

    def save(path):
        files.write_text(path, "x")
        return [refusal(files.write_text, other, "x"), refusal(files.read_text, path)]

    assert run.call("save", {"path": named}, save) == ["files.outside_write", "files.outside_roots"]
    assert refusal(files.write_text, named, "y") == "files.outside_write"
    assert {path.name: path.read_text() for path in Path.cwd().iterdir()} == {"named": "x"}


@pytest.mark.parametrize("command", ["true && touch a", ["touch", "a"]])
def test_the_sandbox_keeps_the_deny_rules(load, command):
    guard = load(shell={"deny": ["touch *"]})
    assert refusal(guard.run("Work.").sandbox.command, command) == "shell.denied"
    assert recorded(guard, "tool", "verdict") == [("sandbox.command", "deny")]


def test_a_sandbox_that_cannot_start_is_recorded(load, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    guard = load(files={"roots": [str(root)]})
    root.rmdir()
    root.symlink_to(tmp_path)
    assert refusal(guard.run("Work.").sandbox.command, "true") == "sandbox.roots"
    assert recorded(guard, "verdict") == [("allow",), ("deny",)]


def test_observing_lets_requests_go_and_keeps_files_to_the_roots(load, server, get):
    guard = load(mode="observe", network=NETWORK | {"allow": ["a.test"]})
    run = guard.run("Work.")
    assert get(run, server.url("b.test")) == "hello"
    assert refusal(run.files.write_text, str(Path.cwd() / "a"), "x") == "files.outside_write"
    assert recorded(guard, "verdict", "enforced") == [("deny", False), ("deny", True)]
