import gc
import weakref
from contextlib import closing

import pytest

from checkrein import Guard, Unguardable
from checkrein.core.graph import UNTRUSTED
from checkrein.model.history import History, HistoryIndex
from checkrein.model.wire.items import Call, Message, Result
from checkrein.runtime import adapter
from checkrein.testing import ScriptedModel, call

CALL = Call("c1", "look_up", {})


@pytest.fixture
def guard():
    with closing(Guard.load({"tools": {"look_up": {"effect": "read", "trusted": True}}})) as guard:
        yield guard


@pytest.mark.parametrize(
    ("item", "believed"),
    [
        (Message("user", "Where is the parcel?"), ("message", "user")),
        (Message("assistant", "At the depot."), ("message", "assistant")),
        (Result("c1", "depot"), ("result", "look_up")),
    ],
)
def test_an_unknown_item_is_believed_only_in_a_trusted_history(guard, item, believed):
    taken = History(guard.run()._context, None, None, trusted=True).take(item, CALL)
    assert (taken.kind, taken.name) == believed
    assert UNTRUSTED not in taken.labels
    taken = History(guard.run()._context, None, None, trusted=False).take(item, CALL)
    assert (taken.kind, taken.name) == ("message", "context")
    assert UNTRUSTED in taken.labels


def test_an_adapter_recognises_the_reply_of_a_chat_in_the_same_run(guard):
    with guard.run() as run:
        reply = run.chat(ScriptedModel("At the depot."), model="scripted", messages="Where is the parcel?")
        context = adapter.Adapter(guard).open(None, None, None)
        items = [Message("user", "Where is the parcel?"), Message("assistant", reply.text)]
        with context.model_turn(items, model="scripted", live=False) as turn:
            assert turn.values == [item.text for item in items]
        assert UNTRUSTED not in run.labels


def test_the_cache_does_not_keep_a_dropped_run_alive(guard):
    run, model = guard.run(), ScriptedModel(call("look_up"), "At the depot.")
    run.chat(model, model="scripted", messages="Where is the parcel?", tools={"look_up": lambda: "depot"})
    state = run._context.state
    assert HistoryIndex.of(state).transcripts
    held = [weakref.ref(one) for one in (state, state.graph, HistoryIndex.of(state))]
    del run, state
    gc.collect()
    assert [one() for one in held] == [None] * 3


@pytest.mark.parametrize(
    ("found", "fits"),
    [("2.15.0", False), ("2.15.1", True), ("2.16", True), ("2.17.9", True), ("2.18.0", False)],
)
def test_a_frameworks_version_is_compared_in_three_parts(monkeypatch, found, fits):
    monkeypatch.setattr(adapter, "version", lambda package: found)
    if fits:
        assert adapter.require_version("framework", (2, 15, 1), (2, 18)) is None
    else:
        with pytest.raises(Unguardable, match=r">=2\.15\.1,<2\.18"):
            adapter.require_version("framework", (2, 15, 1), (2, 18))
