import re

from checkrein.cli.options import open_store
from checkrein.store.tokens import Tokens


def test_create_list_reset_and_revoke(cli):
    created = cli("tokens", "create", "--role", "agent", "--tenant", "acme", "--agent", "a", "--agent", "b")
    assert re.fullmatch(r"crt_\w+\n", created.out)
    (token,) = cli("tokens", "list", "--json").json
    assert (token["role"], token["tenant"], token["agents"]) == ("agent", "acme", ["a", "b"])
    assert created.out[17:-1] not in cli("tokens", "list").out
    assert [cli("tokens", verb, token["id"]).status for verb in ("reset", "revoke", "reset")] == [0, 0, 2]
    assert "revoked" in cli("tokens", "list").out
    assert "No token has this id" in cli("tokens", "revoke", "nothing").err


def test_a_lifetime_needs_a_unit(cli):
    assert "90d" in cli("tokens", "create", "--role", "admin", "--expires", "7").err
    assert cli("tokens", "create", "--role", "admin", "--expires", "never", "--json").json["expires"] is None


def test_a_person_is_not_listed_as_an_agent(cli):
    with open_store(None, create=True) as store:
        Tokens(store).of_identity("https://id.example.com", None, "ana@example.org")
    assert cli("tokens", "list").out.split()[2:4] == ["identity", "principal=ana@example.org"]
