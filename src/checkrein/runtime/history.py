"""One run's state: who it acts for, its graph, and what the checks have learnt from it."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from checkrein.core.call import Call
from checkrein.core.caller import Caller
from checkrein.core.graph import CLEAN, UNTRUSTED, Event, Inputs, Labels, RunGraph
from checkrein.core.values import strings
from checkrein.flow.passages import own_words
from checkrein.flow.provenance import Provenance
from checkrein.spec.models import Manifest

if TYPE_CHECKING:
    from checkrein.policy.engine import Policy
    from checkrein.policy.frame import Memory

ROLES = ("user", "assistant", "system", "context")
TAINTED: Labels = frozenset((UNTRUSTED,))


@dataclass(slots=True, eq=False)
class History:
    """Hold `lock` to read or change it.

    A `nested` run was started in a tool's handler. One that has `asked` may have approvals to settle.
    """

    id: str
    caller: Caller
    graph: RunGraph = field(repr=False)
    provenance: Provenance = field(repr=False)
    public_agents: frozenset[str]
    public: bool = False
    nested: bool = False
    asked: bool = False
    closed: bool = False
    lock: threading.RLock = field(default_factory=threading.RLock, repr=False)
    clock: Callable[[], float] = time.time
    policy: "Policy | None" = field(default=None, repr=False)
    memory: "Memory" = field(init=False, repr=False)  # set if there is a policy

    def is_public(self, agent: str | None) -> bool:
        return self.public or agent in self.public_agents

    def add_message(self, event: Event, inputs: Inputs, *, relayed: bool = False) -> Event:
        """`relayed` says that an agent wrote this user message, so that it is not the user's words."""
        if event.name == "context":
            event.labels = TAINTED
            self.provenance.read_context(event.content)
        elif event.name == "assistant":
            self.provenance.hear_assistant(_text_of(event.content)[0])
        elif event.name == "user":
            text, attached = _text_of(event.content)
            own, borrowed = own_words(text)
            if borrowed or attached:
                event.labels = TAINTED
                self.provenance.read_context([text.replace(own, ""), attached])
            if not (relayed or self.nested):
                self.public = self.is_public(event.agent)
                self.provenance.hear_user(own)
        return self._append(event, inputs)

    def add_call(self, manifest: Manifest, call: Call) -> Event:
        self.provenance.note_call(manifest, call)
        return self._append(Event("call", call.tool, call.agent, CLEAN, None, call.args), call.inputs)

    def add_result(
        self, manifest: Manifest, call: Call, begun: Event, content: Any, labels: Labels, *, failed: bool
    ) -> Event:
        event = Event("error" if failed else "result", call.tool, call.agent, labels, content, call.args)
        # The labels go in first: if learning fails, the run is still known to have read the result.
        self._append(event, None if call.inputs is None else (begun,))
        self.provenance.read_result(manifest, call, content, labels, failed=failed)
        return event

    def _append(self, event: Event, inputs: Inputs) -> Event:
        event.time = self.clock()
        self.graph.append(event, inputs)
        if self.policy:
            self.policy.follow(self.memory, event)
        return event


def _text_of(content: Any) -> tuple[str, list[str]]:
    """A message's own text, and the strings of anything else that it carries."""
    texts, attached = [], []
    for block in content if type(content) is list else [content]:
        if type(block) is str:
            texts.append(block)
        elif type(block) is dict and block.get("type") in ("text", "input_text", "output_text"):
            texts += strings(block.get("text"))
        elif block is not None:
            attached += strings(block) or [""]
    return "\n\n".join(texts), attached
