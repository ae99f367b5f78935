"""Adds to a run what needs no decision: messages, and calls that have already happened."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from checkrein.content.boundary import WITHHELD
from checkrein.content.screening import labels_for
from checkrein.content.secret_arguments import marks_secrets
from checkrein.core.caller import Caller
from checkrein.core.decision import ALLOWED
from checkrein.core.errors import UsageError
from checkrein.core.graph import CLEAN, UNTRUSTED, Labels
from checkrein.core.values import Unreadable, snapshot
from checkrein.engine.context import RunContext, RunningCall
from checkrein.engine.decide import prepare, translate
from checkrein.engine.entry import Entry, message, note_key, text_of
from checkrein.engine.release import Release
from checkrein.engine.state import TAINTED
from checkrein.flow.passages import own_words


def record(
    run: RunContext,
    content: Any,
    role: str,
    *,
    inputs: Sequence[int] | None = None,
    agent: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    principal: str | None = None,
) -> int:
    """Add a message. With an `agent` or `inputs`, a `user` message after untrusted content is an agent's."""
    entry = message(role, content, agent or run.state.caller.agent, metadata)
    entry.principal = _other_principal(run, principal)
    by_outsider = role == "user" and entry.principal is not None
    with run.lock:
        graph = run.sync().graph
        labels = graph.labels_of(None if inputs is None else graph.resolve(inputs))
        by_agent = agent is not None or inputs is not None
        entry.inputs, entry.relayed = (
            inputs,
            by_outsider or run.state.parent is not None or (by_agent and UNTRUSTED in labels),
        )
        run.add(screened(run, entry))
        return len(run.state.graph.events)


def _other_principal(run: RunContext, principal: str | None) -> str | None:
    if principal == "":
        raise UsageError("An event's `principal` cannot be blank.")
    return None if Caller(principal=principal).principal == run.state.caller.principal else principal


def screened(run: RunContext, entry: Entry) -> Entry:
    """Label a message by what it holds. Of a user's, the run keeps no text that is kept from every model."""
    boundary, foreign = run.boundary, entry.content if entry.name == "context" else None
    if entry.name == "user":
        text, attached = text_of(entry.content)
        is_outsider = run.state.is_public(entry.agent) or entry.principal is not None
        foreign = [text if is_outsider else own_words(text)[1], *attached]
    labels, plan = set(entry.labels), boundary.plan("prompt", untrusted=True)
    try:
        if foreign and foreign != [""] and plan.injection:
            only = replace(plan, categories=("injection",), rewrite=())
            labels |= labels_for(boundary.process(foreign, only, None), only, released=False)
        if boundary.settings.restricts("pii") or boundary.settings.restricts("secret"):
            labels |= boundary.process(entry.content, boundary.plan("prompt"), None).exposed
        if entry.name == "user" and not run.mode.observes:
            labels |= _drop_blocked(run, entry)
    except Unreadable as fault:
        raise UsageError(f"The message {fault}.") from None
    entry.labels = labels
    return entry


def _drop_blocked(run: RunContext, entry: Entry) -> Labels:
    """Returns the labels that the dropped text would have given."""
    if not run.boundary.refuses_prompt(entry.content):
        entry.content = run.boundary.without_blocked(entry.content)
        return CLEAN
    text, attached = text_of(entry.content)
    entry.content = WITHHELD
    return TAINTED if attached or own_words(text)[1] else CLEAN


def adopt(
    run: RunContext,
    tool: str,
    args: object,
    result: Any,
    *,
    failed: bool = False,
    inputs: Sequence[int] | None = None,
    agent: str | None = None,
    relayed: bool = False,
    principal: str | None = None,
) -> int:
    """Add a call that happened elsewhere, and return its result's id. Nothing is audited."""
    principal = _other_principal(run, principal)
    with run.lock:
        run.sync()
        call = prepare(run, translate(run, tool, args, inputs, agent or run.state.caller.agent))
        run.add(
            Entry(
                "call",
                str(tool),
                call.agent,
                args=call.args,
                inputs=inputs,
                relayed=relayed,
                principal=principal,
            )
        )
        running = RunningCall(call, run.tools.of(call), ALLOWED, len(run.state.graph.events))
        error = (result if isinstance(result, BaseException) else Exception(result)) if failed else None
        run.add(*Release(run, running, result, error).entries(released=False))
        return len(run.state.graph.events)


def distrust(run: RunContext) -> None:
    """From here on, the run counts as having read untrusted content."""
    with run.lock:
        if UNTRUSTED not in run.state.graph.labels:
            run.add(Entry("inherit", labels=TAINTED))


def note_schema(run: RunContext, tool: str, schema: object) -> None:
    """A framework's or a server's own schema may mark arguments as secret that the manifest does not."""
    if marks_secrets(schema) and run.state.notes.get(key := note_key("schema", tool)) != schema:
        run.keep({key: snapshot(schema)})
