import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkrein import UsageError
from checkrein.core.graph import PRIVATE, UNTRUSTED, Event, RunGraph

STEPS = st.tuples(
    st.none() | st.lists(st.integers(0, 3), max_size=2) | st.lists(st.integers(0, 40), max_size=4),
    st.sampled_from([None, "a", "b"]),
    st.sampled_from([(), (), (), (UNTRUSTED,), (PRIVATE,)]),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(STEPS, min_size=10, max_size=40))
def test_ancestry_and_labels_match_a_brute_force_model(steps):
    graph, ancestors, own = RunGraph(), {}, {}
    for id_, (back, agent, labels) in enumerate(steps, 1):
        ids = range(1, id_) if back is None else [id_ - 1 - n for n in back if n < id_ - 1]
        ancestors[id_], own[id_] = set(ids).union(*(ancestors[source] for source in ids)), set(labels)
        inputs = None if back is None else graph.resolve(ids)
        graph.append(Event("message", "user", agent, frozenset(labels)), inputs)
    for event in graph.events:
        expected = ancestors[event.id]
        assert {other.id for other in graph.events if graph.reaches(other, event)} == expected
        assert set(event.inputs).union(*(ancestors[source] for source in event.inputs)) == expected
        assert event.labels == own[event.id].union(*(own[source] for source in expected))


def test_inherited_labels_survive_any_narrowing():
    assert RunGraph(frozenset([UNTRUSTED])).append(Event("call", "send"), ()).labels == {UNTRUSTED}


@pytest.mark.parametrize("ids", [1, [0], [-1], [2], [True], [None], "1"])
def test_inputs_must_be_ids_of_this_run(ids):
    graph = RunGraph()
    graph.append(Event("message", "user"), None)
    with pytest.raises(UsageError, match="inputs"):
        graph.resolve(ids)
