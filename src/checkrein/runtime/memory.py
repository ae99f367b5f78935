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
from checkrein.core.decision import ALLOWED, Decision, Reason
from checkrein.core.errors import Denied, StoreError, UsageError
from checkrein.core.graph import CLEAN, PRIVATE, UNTRUSTED, Labels
from checkrein.core.values import Unreadable, snapshot
from checkrein.runtime.entry import Entry
from checkrein.runtime.history import TAINTED, History
from checkrein.runtime.reasons import RUN_CLOSED, failure
from checkrein.runtime.screening import screen_message

if TYPE_CHECKING:
    from checkrein.runtime.run import Ids, Run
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
    run: "Run",
    content: Any,
    *,
    namespace: str = "default",
    kind: Kind = "note",
    inputs: "Ids" = None,
    agent: str | None = None,
) -> dict[str, Any]:
    """The entry for the application to store. Raises Denied."""
    if kind not in get_args(Kind):
        raise UsageError(f"`kind` is one of {', '.join(get_args(Kind))}.")
    history, owner, content = run.history, _owner(run.history, namespace), _readable(content)
    with _step(run, "memory.remember", inputs, agent) as call:
        # Neither a file's text nor a public agent's user speaks for the application.
        own = TAINTED if kind == "attachment" or history.is_public(call.agent) else CLEAN

        def followed() -> Labels:
            return own | history.graph.labels_of(None if history.lost else call.inputs)

        processed = _readable(run.protect(content, "memory", untrusted=UNTRUSTED in followed()))

        def sign(session: "Session", _: list[Entry]) -> tuple[Decision, dict[str, Any]]:
            labels = followed()  # again, since another process may have added to the run
            entry = {
                "version": 1,
                "content": processed,
                "kind": kind,
                "labels": sorted(labels),
                "author": call.agent,
                **owner,
                "time": datetime.fromtimestamp(history.setting.clock(), UTC).isoformat(),
            }
            entry["mac"] = _mac(_key(session), entry)
            return _from_mcp(labels, run.pipeline.boundary.settings.remember_mcp), entry

        return _commit(run, call, sign)


def recall(
    run: "Run",
    entries: Iterable[Any],
    *,
    namespace: str = "default",
    inputs: "Ids" = None,
    agent: str | None = None,
) -> list[Any]:
    """Add the entries to the run, all or none, and return their content for the model. Raises Denied."""
    if isinstance(entries, str | bytes | Mapping) or not isinstance(entries, Iterable):
        raise UsageError("`entries` is a list of what `run.remember` returned.")
    owner, given = _owner(run.history, namespace), [_as_entry(_readable(entry)) for entry in entries]
    with _step(run, "memory.recall", inputs, agent) as call:
        if any(entry.get(name, ours) != ours for entry in given for name, ours in owner.items()):
            raise Denied(Decision.of([_NOT_OURS]))
        key = run.pipeline.recorder.commit(run.history, lambda session, *_: _key(session))
        recalled = [_message(run, call, entry["content"], _labels(key, entry)) for entry in given]

        def add(_: "Session", staged: list[Entry]) -> tuple[Decision, list[Any]]:
            staged += [message for message, _ in recalled]
            return ALLOWED, [content for _, content in recalled]

        return _commit(run, call, add)


@contextmanager
def _step(run: "Run", name: str, ids: "Ids", agent: str | None) -> Iterator[Action]:
    """Hold the run, and record any denial under `name`."""
    history, pipeline = run.history, run.pipeline
    call = Action(name, {}, b"", agent or history.caller.agent, None, CLEAN)
    with history.lock:
        try:
            pipeline.recorder.sync(history)
            call.inputs = None if ids is None else history.graph.resolve(ids)
            yield call
        except (Denied, StoreError) as error:
            history.unreported = None
            decision = error.decision if isinstance(error, Denied) else Decision.of([failure(error)])
            raise pipeline.refusal(history, call, decision) from None
        pipeline.journal.report(history)


def _commit(run: "Run", call: Action, work: Callable[["Session", list[Entry]], tuple[Decision, T]]) -> T:
    """Do `work` in one transaction with its record."""
    history, pipeline = run.history, run.pipeline

    def whole(session: "Session", staged: list[Entry], changed: bool) -> T:
        if history.closed:
            raise Denied(Decision.of([RUN_CLOSED]))
        decision, result = work(session, staged)
        if decision.reasons and pipeline.enforce:
            raise Denied(decision)
        pipeline.journal.decision(history, call, decision, wait=True)
        return result

    return pipeline.recorder.commit(history, whole)


def _message(run: "Run", call: Action, content: Any, labels: Labels) -> tuple[Entry, Any]:
    """An entry's event, labelled by what the model will see of it, and that content."""
    untrusted = UNTRUSTED in labels
    shown = run.protect(content, "prompt", untrusted=untrusted)
    ids = None if call.inputs is None else [event.id for event in call.inputs]
    message = Entry("message", "context" if untrusted else "memory", call.agent, labels, shown, inputs=ids)
    screen_message(run.pipeline.boundary, run.history, message)
    return replace(message, content=content), shown


def _from_mcp(labels: Labels, globs: list[str]) -> Decision:
    tools = (label.removeprefix("mcp:") for label in labels if label.startswith("mcp:"))
    opted_in = all(any(fnmatchcase(tool, glob) for glob in globs) for tool in tools)
    return ALLOWED if opted_in else Decision.of([_FROM_MCP])


def _owner(history: History, namespace: str) -> dict[str, str | None]:
    if not (isinstance(namespace, str) and 0 < len(namespace) <= 200 and namespace.isprintable()):
        raise UsageError("`namespace` is printable text of 1 to 200 characters.")
    return {"namespace": namespace, "tenant": history.caller.tenant, "principal": history.caller.principal}


def _readable(value: Any) -> Any:
    try:
        return snapshot(value)
    except Unreadable as fault:
        raise UsageError(f"The memory {fault}.") from None


def _as_entry(value: Any) -> dict[str, Any]:
    """What an application stored before it used `remember` is content, with no signature."""
    return value if type(value) is dict and "content" in value else {"content": value}


def _labels(key: bytes, entry: dict[str, Any]) -> Labels:
    signed = hmac.compare_digest(str(entry.get("mac")).encode(), _mac(key, entry).encode())
    return frozenset(entry["labels"] if signed else (UNTRUSTED, PRIVATE))


def _key(session: "Session") -> bytes:
    return session.keys.derive(b"memory")


def _mac(key: bytes, entry: dict[str, Any]) -> str:
    """Storage may reorder keys, drop null fields and add fields of its own."""
    signed = orjson.dumps(snapshot([entry.get(name) for name in _SIGNED]), option=orjson.OPT_SORT_KEYS)
    return hmac.digest(key, signed, "sha256").hex()
