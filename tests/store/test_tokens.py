from contextlib import closing

import pytest

from checkrein.core.errors import UsageError
from checkrein.store import Store
from checkrein.store.schema import Statement
from checkrein.store.tokens import Tokens, tokens


@pytest.fixture
def store(state):
    with closing(Store(state)) as store:
        yield store


def test_a_token_works_until_it_expires_or_is_revoked(store):
    now = [1000.0]
    kept = Tokens(store, lambda: now[0])
    text, token = kept.create("agent", tenant="acme", principal="ana", agents=["mail"], seconds=60)
    other, lasting = kept.create("viewer")
    assert kept.verify(text) == token
    assert [kept.verify(bad) for bad in ("", text[:17] + other[17:], text + "\n", token.id)] == [None] * 4
    kept.reset(token.id)
    assert kept.verify(text).run != token.run
    now[0] += 60
    assert (kept.verify(text), kept.verify(other)) == (None, lasting)
    kept.revoke(lasting.id)
    assert kept.verify(other) is None
    records = list(store.audit.records())
    assert sorted(record["outcome"] for record in records) == ["created", "created", "reset", "revoked"]
    assert text[17:] not in repr(
        [records, store.read(lambda session: session.rows(Statement(tokens.select())))]
    )


def test_an_edited_grant_lets_nobody_in(store):
    text, _ = Tokens(store).create("agent")
    store.write(lambda session: session.change(Statement(tokens.update().values(role="admin"))))
    assert Tokens(store).verify(text) is None


@pytest.mark.parametrize("keys", [{"role": "root"}, {"tenant": " "}, {"agents": ["a" * 300]}, {"seconds": 0}])
def test_bad_grants_are_refused(keys):
    with pytest.raises(UsageError):
        Tokens(Store()).create(**{"role": "agent"} | keys)
