from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from checkrein import Guard

# Flow has nothing to say about these, but for `send`, so that a verdict is the policy's.
TOOLS = {
    "act": {"effect": "read", "egress": False, "description": "Acts."},
    "fetch": {"effect": "read", "egress": False, "data_class": "medical"},
    "lookup": {"effect": "read", "egress": False, "trusted": True, "private": False},
    "send": {"effect": "write", "intent": ["send"], "targets": {"to": "email"}},
}


@pytest.fixture
def load():
    """Loads `text` as policy.dl. Further keywords are keys of the spec's `policy`."""
    with ExitStack() as stack:

        def load(text, *, tools=TOOLS, predicates=None, functions=None, **policy):
            Path("policy.dl").write_bytes(text if isinstance(text, bytes) else text.encode())
            policy = {"files": ["policy.dl"], "deadline_ms": 60_000, **policy}
            spec = {"version": 1, "tools": tools, "policy": policy}
            guard = Guard.load(spec, predicates=predicates, functions=functions)
            return stack.enter_context(closing(guard))

        yield load
