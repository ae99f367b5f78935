import json
import subprocess
import sys
from pathlib import Path

import pytest

from checkrein.cli import main
from checkrein.core.errors import UsageError
from checkrein.gateway.hooks.install import install, uninstall
from checkrein.gateway.hooks.json_text import without_comments

FILE = Path("settings.json")
THEIRS = {"type": "command", "command": "./lint.sh"}
SETTINGS = {"model": "größer", "hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": [THEIRS]}], "Stop": []}}


def cli(*words):
    with pytest.raises(SystemExit) as ended:
        main(["hook", "install", *words])
    return ended.value.code


def saved():
    return json.loads(FILE.read_bytes().decode())


@pytest.mark.parametrize(
    ("host", "name", "event", "options"),
    [
        ("claude-code", ".claude/settings.json", "PreToolUse", {"onFailure": "block", "timeout": 60}),
        ("codex", ".codex/hooks.json", "PreToolUse", {"type": "command", "timeout": 60}),
        ("gemini", ".gemini/settings.json", "BeforeTool", {"type": "command", "timeout": 60_000}),
        ("cursor", ".cursor/hooks.json", "preToolUse", {"failClosed": True, "timeout": 60}),
    ],
)
def test_each_host_in_each_scope(host, name, event, options, capsys):
    assert cli(host) == cli(host, "--scope", "project") == cli(host) == 0
    assert capsys.readouterr().out.count("already") == 1
    assert Path(name).read_text() == (Path.home() / name).read_text()
    settings = json.loads(Path(name).read_text())
    (entry,) = settings["hooks"][event]
    (handler,) = entry.get("hooks", [entry])
    assert options.items() <= handler.items()
    assert f"checkrein hook {host}" in handler["command"]
    assert settings.get("version") == (1 if host == "cursor" else None)


def test_a_host_whose_folder_has_moved(monkeypatch, capsys):
    monkeypatch.setenv("CODEX_HOME", "elsewhere")
    assert cli("codex", "--json") == 0
    assert json.loads(capsys.readouterr().out)["file"] == "elsewhere/hooks.json"


@pytest.mark.parametrize("indent", [None, 2, 4, "\t"])
@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("\n\n", "\n")])
def test_the_rest_is_kept_however_it_was_saved(indent, start, newline):
    FILE.write_text(start + json.dumps(SETTINGS, indent=indent, ensure_ascii=False) + "\n", newline=newline)
    assert install("claude-code", FILE).changed
    assert not install("claude-code", FILE).changed
    settings = saved()
    assert (settings["model"], settings["hooks"]["Stop"]) == ("größer", [])
    assert (
        settings["hooks"]["PreToolUse"] == SETTINGS["hooks"]["PreToolUse"] + settings["hooks"]["PostToolUse"]
    )
    assert FILE.read_bytes().count(newline.encode()) == FILE.read_bytes().count(b"\n")


@pytest.mark.parametrize("text", ["", " \n", "{}", '{"hooks": null}', '{"hooks": {"PreToolUse": []}}'])
def test_a_file_with_nothing_in_it(text):
    FILE.write_text(text)
    install("claude-code", FILE)
    assert len(saved()["hooks"]["PreToolUse"]) == 1


def test_comments_are_kept_for_a_host_that_reads_them():
    FILE.write_text(
        '// mine\n{"url": "http://a/*b", /* } */ "hooks": {"BeforeTool": [{} // first\n]} // last\n}'
    )
    install("gemini", FILE)
    text = FILE.read_text()
    assert all(comment in text for comment in ("// mine", "/* } */", "// first", "// last"))
    settings = json.loads(without_comments(text))
    assert (settings["url"], len(settings["hooks"]["BeforeTool"])) == ("http://a/*b", 2)


def test_an_earlier_hook_is_replaced_and_its_neighbour_stays():
    old = {"type": "command", "command": "/old/bin/checkrein hook claude-code"}
    FILE.write_text(json.dumps({"hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": [old, THEIRS]}]}}))
    Path("my spec.yaml").touch()
    install("claude-code", FILE)
    install("claude-code", FILE, spec="my spec.yaml")
    theirs, ours = saved()["hooks"]["PreToolUse"]
    assert theirs == {"matcher": "Edit", "hooks": [THEIRS]}
    assert f"--spec '{Path.cwd()}/my spec.yaml'" in ours["hooks"][0]["command"]


def test_a_link_and_a_mode_are_kept():
    real = Path("dotfile")
    real.touch(mode=0o600)
    FILE.symlink_to(real)
    install("cursor", FILE)
    assert FILE.is_symlink()
    assert (real.stat().st_mode & 0o777, saved()["version"]) == (0o600, 1)
    assert sorted(Path().iterdir()) == [real, FILE]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{\n"a": 1,,}', "line 2"),
        (b"// note\n{}", "line 1"),
        (b"[]", "JSON objects"),
        (b'{"hooks": [1]}', "JSON objects"),
        (b'{"hooks": {"PostToolUse": "x"}}', "must be a list"),
        (b'{"a": "\xff"}', "utf-8"),
        pytest.param(b"[" * 100_000, "recursion", id="deep"),
        pytest.param(b" " * 5_000_000, "4 MiB", id="large"),
    ],
)
def test_a_bad_file_is_left_alone(data, cause):
    FILE.write_bytes(data)
    with pytest.raises(UsageError, match=cause):
        install("claude-code", FILE)
    assert FILE.read_bytes() == data


@pytest.mark.parametrize(
    "words", [["claude"], ["codex", "--spec", "missing.yaml"], ["codex", "--state", "postgresql://a:b@c/d"]]
)
def test_bad_options_write_nothing(words):
    assert cli(*words, "--file", str(FILE)) == 2
    assert not FILE.exists()


def test_a_switch_that_turns_hooks_off_is_pointed_out():
    FILE.write_text('{"disableAllHooks": true}')
    assert "disableAllHooks" in install("claude-code", FILE).notes[0]


@pytest.mark.parametrize("python", ["/no/longer/there", "/bin/false"])
def test_the_installed_command_blocks_when_python_is_gone_or_fails(python, monkeypatch):
    monkeypatch.setattr(sys, "executable", python)
    install("codex", FILE)
    done = subprocess.run(
        saved()["hooks"]["PreToolUse"][0]["hooks"][0]["command"], shell=True, capture_output=True
    )
    assert done.returncode == 2
    assert b"Checkrein" in done.stderr


@pytest.mark.parametrize("host", ["claude-code", "codex", "gemini", "cursor"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("settings", [{"version": 1} | SETTINGS, {"version": 1, "hooks": {"Stop": []}}])
def test_uninstalling_undoes_installing(host, line_end, settings):
    original = (json.dumps(settings, indent=4, ensure_ascii=False) + "\n").replace("\n", line_end).encode()
    Path("real.json").write_bytes(original)
    Path("real.json").chmod(0o640)
    FILE.symlink_to("real.json")
    install(host, FILE)
    assert (uninstall(host, FILE), uninstall(host, FILE)) == (True, False)
    assert FILE.is_symlink()
    assert (FILE.read_bytes(), FILE.stat().st_mode & 0o777) == (original, 0o640)


def test_uninstalling_keeps_comments_and_others_hooks():
    ours = json.dumps({"type": "command", "command": "checkrein hook gemini"})
    theirs = json.dumps(THEIRS)
    FILE.write_text(
        f'{{"hooks": {{ // mine\n"Old": [{{"hooks": [{ours}]}}] /* a, b */, "AfterTool": [{{"hooks": [{ours}]}}, // c\n'
        f'{{"hooks": [{theirs}]}}, // d\n{{"hooks": [{ours}]}}], "BeforeTool": [{{"hooks": [{ours}, {theirs}]}}]}}}}'
    )
    assert uninstall("gemini", FILE)
    text = FILE.read_text()
    assert all(comment in text for comment in ("// mine", "/* a, b */", "// c", "// d"))
    kept = [{"hooks": [THEIRS]}]
    assert json.loads(without_comments(text)) == {"hooks": {"AfterTool": kept, "BeforeTool": kept}}


def test_the_uninstall_command(capsys):
    def uninstalled():
        with pytest.raises(SystemExit) as ended:
            main(["hook", "uninstall", "codex", "--file", str(FILE)])
        return ended.value.code, "".join(capsys.readouterr())

    assert uninstalled() == (0, f"The hook is not in {FILE}.\n")
    assert not FILE.exists()
    install("codex", FILE)
    assert uninstalled() == (0, f"Removed the hook from {FILE}.\n")
    assert FILE.read_text() == "{}\n"
    FILE.write_text("{")
    assert uninstalled()[0] == 2
    assert FILE.read_text() == "{"
