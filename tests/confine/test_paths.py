import os
from pathlib import Path

import pytest

import checkrein
from checkrein.confine.globs import glob_for, names_of
from checkrein.confine.paths import PathRules, Protected
from checkrein.core.errors import SpecError
from checkrein.spec.load import load_spec

SPEC = """\
version: 1
extends: [conf/current/base.yaml]
files:
  roots: [., ../library]
  write_roots: [.]
  deny: ["**/.env*", "vault/**", "./notes/*.key", "**/café"]
agents:
  writer: {files: {roots: [notes], deny: ["*.bak"], outside_writes: deny}}
  reader: {files: {write_roots: []}}
"""


@pytest.fixture
def top(tmp_path, monkeypatch):
    top = tmp_path.resolve()
    for folder in ("app/conf/v1", "app/notes/deep", "app/var/state", "app/vault", "library", "outside"):
        (top / folder).mkdir(parents=True)
    for link, target in {
        "conf/current": "v1",
        "out": "../outside",
        "innocent": ".env",
        ".env.link": "plain.txt",
        "hop": ".env.link",
        "keys": "var/state",
        "loop": "loop",
        "down": "notes/deep",
        "../outside/back": "../app/plain.txt",
    }.items():
        (top / "app" / link).symlink_to(target)
    (top / "app/checkrein.yaml").write_text(SPEC)
    (top / "app/conf/v1/base.yaml").write_text("policy: {files: [rules.dl]}")
    monkeypatch.setenv("HOME", str(top / "outside"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(top / "app/cache"))
    return top


@pytest.fixture
def rules(top):
    return PathRules(load_spec(top / "app/checkrein.yaml"), lambda: [top / "app/var/state"])


def said(reasons):
    return " ".join(f"{reason.verdict} {reason.code.removeprefix('files.')}" for reason in reasons)


CASES = {
    ("read", ""): [
        "", ".", "a.txt", "{top}/app/a.txt", "notes/../a.txt", "../library/b", "down/x", "env", "vaults/x",
        "notes/deep/a.key", "var", "var/statement", "checkrein.yaml.txt",
    ],
    ("read", "deny outside_roots"): ["..", "../app2/x", "out/x", "~/x", "out/../x", "down/../../x"],
    ("read", "deny denied"): [
        ".env", "{top}/app/.env", "{top}//app/./.env.local", "notes/../.env", ".ENV", ".env/", "innocent",
        ".env.link", "hop", ".envs/prod/a", "vault", "a/vault/b/c", "notes/a.key", "down/../a.key",
        "notes\\.env", "cafe\u0301",
    ],
    ("read", "deny protected"): [
        "checkrein.yaml", "CheckRein.YAML", "conf/v1/base.yaml", "conf/current/rules.dl", "keys/master.key",
        "var/state", "cache/checkrein/a.patterns",
    ],
    ("read", "deny invalid_path"): ["a\0b", "a/" * 3000, "loop", "\ud800"],
    ("write", ""): ["a.txt", "new/deep/a.txt", "conf/other.yaml", "var/log", "down/x"],
    ("write", "ask outside_write"): ["../outside/x", "../library/b", "~/x", "../outside/back"],
    ("write", "deny link_escape"): ["out/x"],
    ("write", "deny denied"): ["../outside/.env", "innocent"],
    ("write", "deny protected"): [".", "..", "conf", "conf/v1", "conf/current", "var/", "cache", "keys/x"],
    ("run", "ask script"): ["tidy.py", "../library/tidy.py"],
    ("run", "deny outside_roots"): ["../outside/tidy.py"],
    ("run", "deny denied"): ["vault/tidy.py"],
}  # fmt: skip


@pytest.mark.parametrize(
    ("access", "expected", "path"),
    [(*key, path) for key, paths in CASES.items() for path in paths],
    ids=lambda value: ascii(value)[:40],
)
def test_paths(rules, top, access, expected, path):
    assert said(rules.check(path.format(top=top), access)) == expected


@pytest.mark.parametrize(
    ("agent", "path", "access", "expected"),
    [
        ("writer", "a.txt", "write", ""),
        ("writer", "../a.txt", "read", "deny outside_roots"),
        ("writer", "../a.txt", "write", "deny outside_write"),
        ("writer", "a.bak", "read", "deny denied"),
        ("writer", ".env", "read", "deny denied"),
        ("reader", "a.bak", "read", ""),
        ("reader", "a.txt", "write", "ask outside_write"),
    ],
)
def test_an_agent_narrows(rules, agent, path, access, expected):
    assert said(rules.check(path, access, agent=agent)) == expected


def test_roots_start_at_their_file_whatever_the_working_folder(top, monkeypatch):
    monkeypatch.chdir(top)
    spec = load_spec("app/checkrein.yaml")
    monkeypatch.chdir(top / "outside")
    rules = PathRules(spec, list)
    assert rules.roots(None) == ((top / "app", top / "library"), (top / "app",))
    assert rules.roots("writer") == ((top / "app/notes",), (top / "app/notes",))
    assert {top / "app/checkrein.yaml", top / "app/conf/v1/rules.dl"} < set(rules.hidden())
    assert rules.check("vault/a", "read")[0].location == "app/checkrein.yaml:6"
    assert said(rules.check("a.key", "read", cwd="notes")) == "deny denied"


def test_without_roots_only_own_files_are_refused(top):
    rules = PathRules(load_spec(), list)
    assert said(rules.check(f"{top}/outside/x", "write")) == ""
    assert said(rules.check("checkrein.yaml", "write")) == "deny protected"
    assert rules.roots(None) == ((Path.cwd(),), (Path.cwd(),))


def test_a_process_environment_is_protected():
    protected = Protected(load_spec({}), [])
    assert [protected.holds(f"/proc/7/{name}") for name in ("environ", "task/8/mem", "stat")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("shared", "own", "key"),
    [
        ({"roots": ["a"]}, {"roots": ["ab"]}, "agents.x.files.roots[0]"),
        ({"roots": ["."], "write_roots": ["a"]}, {"write_roots": ["."]}, "agents.x.files.write_roots[0]"),
        ({"outside_writes": "deny"}, {"outside_writes": "ask"}, "agents.x.files.outside_writes"),
        ({"max_read_bytes": 5}, {"max_read_bytes": 6}, "agents.x.files.max_read_bytes"),
        ({"roots": ["a"], "write_roots": ["b"]}, {}, "files.write_roots[0]"),
        ({"roots": ["a/**"]}, {}, "files.roots[0]"),
        ({"deny": ["*.{pem,key}"]}, {}, "files.deny[0]"),
        ({"deny": ["a/*/../b"]}, {}, "files.deny[0]"),
    ],
)
def test_a_bad_bound_fails_the_load(shared, own, key):
    with pytest.raises(SpecError) as error:
        PathRules(load_spec({"files": shared, "agents": {"x": {"files": own}}}), list)
    assert [problem.key for problem in error.value.problems] == [key]


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("a/**/b/c", "a/b/x/b/c", True),
        ("a/**/b", "a/b", True),
        ("a/*/b", "a/x/y/b", False),
        ("./a", "x/a", False),
        ("./**/a", "x/a", True),
        ("id_[rd]sa", "x/id_rsa", True),
        ("**/a/**/a/**/a/**/b", "a/" * 2000, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_globs(tmp_path, pattern, path, matches):
    folder = os.path.realpath(tmp_path / "[odd]")
    assert glob_for(pattern, folder).matches(names_of(f"{folder}/{path}")) is matches


@pytest.mark.parametrize("path", [".env", "{top}/app/.env", "{top}/app//notes/../.ENV.local", "innocent"])
def test_a_call_is_denied_however_its_path_is_spelt(top, path):
    files = {"roots": [str(top / "app")], "deny": ["**/.env*"]}
    tools = {"read_file": {"effect": "read", "targets": {"path": "path"}}}
    run = checkrein.Guard.load({"version": 1, "files": files, "tools": tools}).run("Read my settings.")
    assert said(run.check("read_file", {"path": path.format(top=top)}).objections) == "deny denied"
    assert run.check("read_file", {"path": f"{top}/app/plain.txt"}).verdict == "allow"
