"""Guards an application's long-term memory. The application stores the entries; these sign and check them."""

import hmac
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

import orjson

from checkrein.core.action import Action
from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import Denied, StoreError, UsageError
from checkrein.core.graph import CLEAN, PRIVATE, UNTRUSTED, Labels
from checkrein.core.values import Unreadable, snapshot
from checkrein.engine.context import RunContext, Transaction
from checkrein.engine.decide import action_of, decide
from checkrein.engine.entry import Entry
from checkrein.engine.reasons import failure
from checkrein.engine.record import screened
from checkrein.engine.state import TAINTED, RunState
from checkrein.model.text import protect

if TYPE_CHECKING:
    from checkrein.store.session import Session

T = TypeVar("T")
Kind = Literal["note", "feedback", "attachment"]

_SIGNED = ("version", "content", "kind", "labels", "author", "namespace", "tenant", "principal", "time")
_FROM_MCP = Reason.deny(
    "memory.mcp",
    "This follows the result of an MCP tool that may not enter memory.",
    suggestion="List the tool under `content.remember_mcp`, or leave its result out of `inputs`.",
)
_NOT_OURS = Reason.deny(
    "memory.foreign",
    "An entry belongs to another tenant, principal or namespace.",
    suggestion="Look entries up by their `tenant`, `principal` and `namespace`.",
)


def remember(
    run: RunContext,
    content: Any,
    *,
    namespace: str = "default",
    kind: Kind = "note",
    inputs: Iterable[int] | None = None,
    agent: str | None = None,
) -> dict[str, Any]:
    """The entry for the application to store. Raises Denied."""
    if kind not in get_args(Kind):
        raise UsageError(f"`kind` is one of {', '.join(get_args(Kind))}.")
    state, owner, content = run.state, _owner(run.state, namespace), _readable(content)
    with _step(run, "memory.remember", inputs, agent) as call:
        # Neither a file's text nor a public agent's user speaks for the application.
        own = TAINTED if kind == "attachment" or state.is_public(call.agent) else CLEAN

        def followed() -> Labels:
            return own | state.graph.labels_of(None if state.lost else call.inputs)

        processed = _readable(protect(run, content, "memory", untrusted=UNTRUSTED in followed()))

        def sign(transaction: Transaction) -> tuple[list[Reason], dict[str, Any]]:
            labels = followed()  # again, since another process may have added to the run
            entry = {
                "version": 1,
                "content": processed,
                "kind": kind,
                "labels": sorted(labels),
                "author": call.agent,
                **owner,
                "time": datetime.fromtimestamp(run.tools.clock(), UTC).isoformat(),
            }
            entry["mac"] = _mac(_keys(transaction.session)[0], entry)
            return _from_mcp(labels, run.boundary.settings.remember_mcp), entry

        return _commit(run, call, sign)


def recall(
    run: RunContext,
    entries: Iterable[Any],
    *,
    namespace: str = "default",
    inputs: Iterable[int] | None = None,
    agent: str | None = None,
) -> list[Any]:
    """Add the entries to the run, all or none, and return their content for the model. Raises Denied."""
    if isinstance(entries, str | bytes | Mapping) or not isinstance(entries, Iterable):
        raise UsageError("`entries` is a list of what `run.remember` returned.")
    owner, given = _owner(run.state, namespace), [_as_entry(_readable(entry)) for entry in entries]
    with _step(run, "memory.recall", inputs, agent) as call:
        if any(entry.get(name, ours) != ours for entry in given for name, ours in owner.items()):
            raise Denied(Decision.of([_NOT_OURS]))
        keys = run.commit(lambda transaction: _keys(transaction.session))
        recalled = [_message(run, call, entry["content"], _labels(keys, entry)) for entry in given]

        def add(transaction: Transaction) -> tuple[list[Reason], list[Any]]:
            transaction.entries += [message for message, _ in recalled]
            return [], [content for _, content in recalled]

        return _commit(run, call, add)


@contextmanager
def _step(run: RunContext, name: str, ids: Iterable[int] | None, agent: str | None) -> Iterator[Action]:
    """Hold the run, and record any denial under `name`."""
    with run.lock:
        call = action_of(run, "other", name, agent or run.state.caller.agent, ids=ids)
        try:
            yield call
        except (Denied, StoreError) as error:
            decision = error.decision if isinstance(error, Denied) else Decision.of([failure(error)])
            raise run.denial(call, decision) from None


def _commit(run: RunContext, call: Action, work: Callable[[Transaction], tuple[list[Reason], T]]) -> T:
    """Do `work` in one transaction with its decision and its record."""

    def whole(transaction: Transaction) -> T:
        found, result = work(transaction)
        decision = decide(run, call, found)
        if run.mode.stops(decision) or run.state.closed:
            raise Denied(decision)
        run.audit(call, decision, transaction)
        return result

    return run.commit(whole)


def _message(run: RunContext, call: Action, content: Any, labels: Labels) -> tuple[Entry, Any]:
    """An entry's event, labelled by what the model will see of it, and that content."""
    untrusted = UNTRUSTED in labels
    shown = protect(run, content, "prompt", untrusted=untrusted)
    ids = None if call.inputs is None else [event.id for event in call.inputs]
    message = Entry("message", "context" if untrusted else "memory", call.agent, labels, shown, inputs=ids)
    return replace(screened(run, message), content=content), shown


def _from_mcp(labels: Labels, globs: list[str]) -> list[Reason]:
    tools = (label.removeprefix("mcp:") for label in labels if label.startswith("mcp:"))
    opted_in = all(any(fnmatchcase(tool, glob) for glob in globs) for tool in tools)
    return [] if opted_in else [_FROM_MCP]


def _owner(state: RunState, namespace: str) -> dict[str, str | None]:
    if not (isinstance(namespace, str) and 0 < len(namespace) <= 200 and namespace.isprintable()):
        raise UsageError("`namespace` is printable text of 1 to 200 characters.")
    return {"namespace": namespace, "tenant": state.caller.tenant, "principal": state.caller.principal}


def _readable(value: Any) -> Any:
    try:
        return snapshot(value)
    except Unreadable as fault:
        raise UsageError(f"The memory {fault}.") from None


def _as_entry(value: Any) -> dict[str, Any]:
    """What an application stored before it used `remember` is content, with no signature."""
    return value if type(value) is dict and "content" in value else {"content": value}


def _labels(keys: list[bytes], entry: dict[str, Any]) -> Labels:
    signed = any(
        hmac.compare_digest(str(entry.get("mac")).encode(), _mac(key, entry).encode()) for key in keys
    )
    return frozenset(entry["labels"] if signed else (UNTRUSTED, PRIVATE))


def _keys(session: "Session") -> list[bytes]:
    """The key that signs, and then the retired ones whose signatures still count."""
    retired = [each.keys for each in session.keys.retired if each.memory_is_trusted]
    return [keys.derive(b"memory") for keys in (session.keys, *retired)]


def _mac(key: bytes, entry: dict[str, Any]) -> str:
    """Storage may reorder keys, drop null fields and add fields of its own."""
    signed = orjson.dumps(snapshot([entry.get(name) for name in _SIGNED]), option=orjson.OPT_SORT_KEYS)
    return hmac.digest(key, signed, "sha256").hex()
