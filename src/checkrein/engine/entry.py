"""What happens in a run, in the form in which it is applied and, for a stored run, kept."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from checkrein.core.errors import UsageError
from checkrein.core.values import Unreadable, snapshot, strings

ROLES = ("user", "assistant", "system", "context")
_NO_PRINCIPAL = b',"principal":null}'


@dataclass(slots=True)
class Entry:
    """The first four types become events. `name` is a role, a tool or a kind.

    A `relayed` user message was written by an agent or another principal, and a `relayed` call is known only
    from a transcript. `call` is the event that a result or an error ends.
    A `question` that only a policy asked has `metadata`.
    A call's `content` is its durable permit, if another process may finish it.
    A `use` is a call of a child in memory, and its `content` names the copy of the run that has counted it.
    A `conversation` names the one whose user's words count from then on, and may give its workspace's folders.
    A `reading` names the conversation that it is of.
    """

    type: Literal[
        "message",
        "call",
        "result",
        "error",
        "vouch",
        "inherit",
        "remember",
        "placeholder",
        "cleared",
        "refusal",
        "note",
        "asked",
        "partial",
        "closed",
        "grant",
        "use",
        "reading",
        "question",
        "facts",
        "conversation",
    ]
    name: str = ""
    agent: str | None = None
    labels: Collection[str] = ()
    content: Any = field(default=None, repr=False)
    args: dict[str, Any] | None = field(default=None, repr=False)
    inputs: Sequence[int] | None = None
    metadata: dict[str, Any] | None = field(default=None, repr=False)
    relayed: bool = False
    call: int = 0
    time: float = 0.0
    principal: str | None = None  # whose event it is, if not the run's principal's

    def encode(self) -> bytes:
        encoded = orjson.dumps(self, default=sorted)
        # A replica that has not been upgraded yet cannot read an entry with a key that it does not know.
        return encoded.removesuffix(_NO_PRINCIPAL) + b"}" if encoded.endswith(_NO_PRINCIPAL) else encoded

    @classmethod
    def decode(cls, stored: bytes) -> "Entry":
        return cls(**orjson.loads(stored))


def message(role: str, content: Any, agent: str | None, metadata: Mapping[str, Any] | None = None) -> Entry:
    if role not in ROLES:
        raise UsageError(f"`role` is one of {', '.join(ROLES)}.")
    try:
        return Entry(
            "message",
            role,
            agent,
            content=snapshot(content),
            metadata=snapshot(metadata) if metadata else None,
        )
    except Unreadable as fault:
        raise UsageError(f"The message {fault}.") from None


def text_of(content: Any) -> tuple[str, list[str]]:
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


def note_key(kind: str, *values: object) -> str:
    """The name of a note that is found again by these values."""
    try:
        encoded = orjson.dumps(values, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError as fault:
        raise UsageError(f"A message is not JSON data: {fault}.") from None
    return f"{kind}_{hashlib.sha256(encoded).hexdigest()[:24]}"
