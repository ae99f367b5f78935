import io
import sys
from contextlib import closing

import pytest

from checkrein.store import Store
from checkrein.store.vault import Vault


@pytest.fixture
def pipe(monkeypatch):
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def values():
    with closing(Store()) as store:
        return Vault(store).values()


def test_set_list_rotate_and_delete(cli, pipe, state):
    pipe(b"marker\n")
    assert cli("secrets", "set", "mail").out == "Set mail.\n"
    assert cli("secrets", "rotate", "--json").json == {"key_version": 2}
    assert (cli("secrets", "list", "--json").json, values()) == (["mail"], ["marker"])
    assert [cli("secrets", "delete", "mail").status for _ in range(2)] == [0, 2]
    assert cli("secrets", "list").out == "No secrets.\n"


@pytest.mark.parametrize("data", [b"one \ntwo", b"one \ntwo\n", b"\xef\xbb\xbfone \r\ntwo\r\n\r\n"])
def test_a_file_gives_the_same_value_however_it_was_saved(cli, pipe, data):
    pipe(data)
    assert (cli("secrets", "set", "mail").status, values()) == (0, ["one \ntwo"])


def test_a_terminal_gets_a_hidden_prompt(cli, monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("getpass.getpass", lambda prompt: "typed")
    assert (cli("secrets", "set", "mail").status, values()) == (0, ["typed"])


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        (["mail", "marker"], b"x", "only the name"),
        (["mail", "--value=marker"], b"x", "only the name"),
        (["mail=marker"], b"x", "only the name"),
        (["ghp_" + "marker" * 6], b"x", "looks like"),
        (["mail"], b"\n", "empty"),
        (["mail"], b"marker\xff", "UTF-8"),
        (["mail"], b"marker" * 100_000, "larger"),
    ],
    ids=range(7),
)
def test_bad_input_is_refused_and_not_repeated(cli, pipe, arguments, data, message):
    pipe(data)
    result = cli("secrets", "set", *arguments)
    assert (result.status, values()) == (2, [])
    assert message in result.err
    assert "marker" not in result.out + result.err
