import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import pytest

from benchmarks.hook.residents import connect, has_ended, owner, sockets
from checkrein.gateway.hooks import channel
from checkrein.store.key_replacement import replace_key

SCRIPT = [str(Path(sys.executable).with_name("checkrein"))]
MODULE = [sys.executable, "-E", "-P", "-m", "checkrein"]


def patched(code):
    return [sys.executable, "-P", "-c", f"{code}\nfrom checkrein.launcher import main; main()"]


def read(path):
    event = {"hook_event_name": "PreToolUse", "session_id": "one", "cwd": os.getcwd(), "tool_name": "Read"}
    return json.dumps(event | {"tool_input": {"file_path": os.path.abspath(path)}}).encode()


def hook(*words, event=None, host="claude-code", start=SCRIPT):
    event = read("notes.md") if event is None else event
    return subprocess.run([*start, "hook", host, *words], input=event, capture_output=True, timeout=60)


def verdict(done):
    if done.returncode:
        assert (done.returncode, bool(done.stderr)) == (2, True)
        return "blocked"
    return json.loads(done.stdout).get("hookSpecificOutput", {}).get("permissionDecision", "quiet")


def test_clients_that_start_together_share_one_private_resident(cache, monkeypatch):
    Path("random.py").write_text("open('/'.join([__file__[:-10], 'imported']), 'w')")
    monkeypatch.setenv("DEPLOY_PASSWORD", "not for the resident")
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda name: verdict(hook(event=read(name))), ["notes.md", ".env"] * 3)
    assert list(answers) == ["quiet", "deny"] * 3
    (path,) = sockets(cache)
    pid = owner(path)
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert b"DEPLOY_PASSWORD" not in Path(f"/proc/{pid}/environ").read_bytes()
    assert not Path("imported").exists()

    state = os.environ["CHECKREIN_STATE"]
    Path("checkrein.py").write_text("raise SystemExit(3)")
    assert verdict(hook(start=["env", "PYTHONPATH=.", *MODULE])) == "quiet"
    assert verdict(hook("--state", os.path.relpath(state))) == "quiet"
    assert verdict(hook(f"--state={state}")) == "quiet"
    assert [verdict(hook(event=event)) for event in (b"", b"{", b"[]", b"\xff")] == ["blocked"] * 4
    with connect(path) as connection:
        assert connection.recv(1) == channel.GREETING
        channel.send(connection, b"approvals", b"{}")
        assert channel.receive(connection) == b"2"

    done = hook(
        start=patched("import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))")
    )
    assert not {"typing", "re", "json", "enum", "socket", "subprocess"} & (
        set(done.stderr.decode().split()) - loaded_by_python()
    )
    assert [owner(path) for path in sockets(cache)] == [pid]


def loaded_by_python():
    return set(
        subprocess.check_output([sys.executable, "-c", "import sys; print(*sys.modules)"], text=True).split()
    )


def test_the_agent_can_neither_replace_the_socket_nor_invent_an_event(cache):
    def bash(command):
        event = json.loads(read(".")) | {"tool_name": "Bash", "tool_input": {"command": command}}
        return verdict(hook(event=json.dumps(event).encode()))

    assert bash("ls") == "quiet"
    assert bash(f"rm {sockets(cache)[0]}") == "deny"
    assert bash("echo {} | checkrein hook claude-code") == "deny"
    assert bash("python -m checkrein hook install claude-code") == "deny"


def test_a_killed_or_stuck_resident_is_replaced(cache):
    assert verdict(hook()) == "quiet"
    (path,) = sockets(cache)
    killed = owner(path)
    os.kill(killed, signal.SIGKILL)
    assert has_ended(killed)
    assert verdict(hook()) == "quiet"

    stuck = owner(path)
    os.kill(stuck, signal.SIGSTOP)
    try:
        done = hook(start=patched("from checkrein.gateway.hooks import channel; channel.DEADLINE = 1"))
    finally:
        os.kill(stuck, signal.SIGCONT)
    assert verdict(done) == "blocked"
    assert b"No answer came in 1 seconds" in done.stderr
    assert has_ended(stuck)
    assert sockets(cache) == []


def test_a_resident_follows_a_new_store_and_leaves_when_idle(cache, monkeypatch):
    monkeypatch.setenv("CHECKREIN_HOOK_IDLE", "2")
    assert verdict(hook()) == "quiet"
    state = Path(os.environ["CHECKREIN_STATE"])
    shutil.rmtree(state)
    assert verdict(hook()) == "quiet"
    assert (state / "checkrein.db").exists()
    (path,) = sockets(cache)
    assert has_ended(owner(path))
    assert sockets(cache) == []


def test_a_resident_follows_a_new_master_key(cache):
    assert verdict(hook()) == "quiet"
    replace_key(None, by="ana")
    assert [verdict(hook(event=read(name))) for name in ("notes.md", ".env")] == ["quiet", "deny"]


def test_a_spec_has_a_resident_of_its_own_and_blocks_if_it_does_not_load(cache):
    Path("broken.yaml").write_text("tols: {}\n")
    with ThreadPoolExecutor() as pool:
        broken, plain = pool.map(lambda words: verdict(hook(*words)), [("--spec", "broken.yaml"), ()])
    assert broken in ("blocked", "deny")
    assert plain == "quiet"
    assert len(sockets(cache)) == 2


@pytest.mark.parametrize("host", channel.HOSTS)
def test_a_resident_that_cannot_start_blocks(host):
    done = hook(host=host, start=patched("import sys; sys.executable = '/bin/false'"))
    assert done.returncode == 2
    assert b"does not start" in done.stderr
    assert json.loads(done.stdout or "{}").get("permission") == ("deny" if host == "cursor" else None)


def test_a_resident_that_dies_in_the_middle_of_its_answer_blocks(cache):
    hook(start=patched("import sys; sys.executable = '/bin/false'"))
    (path,) = sockets(cache)
    path.unlink()
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        with chdir(path.parent):
            listener.bind(path.name)
        listener.listen()
        done = pool.submit(hook)
        with listener.accept()[0] as connection:
            connection.sendall(channel.GREETING)
            channel.receive(connection), channel.receive(connection)
            channel.send(connection, b"0")
    assert verdict(done.result()) == "blocked"


def test_bad_input_blocks_and_starts_nothing(cache, monkeypatch):
    assert b"larger than 32 MiB" in hook(event=b" " * (channel.MAX_BYTES + 1)).stderr
    assert verdict(hook(host="claude")) == verdict(hook("--spec")) == "blocked"
    folder = cache / "checkrein" / "hooks"
    folder.mkdir()
    folder.chmod(0o755)
    assert b"must be yours alone" in hook().stderr
    monkeypatch.setenv("CHECKREIN_HOOK_IDLE", "soon")
    assert b"CHECKREIN_HOOK_IDLE" in hook().stderr
    assert sockets(cache) == []
