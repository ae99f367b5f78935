"""Where the content boundary meets a run: results, messages, and what the application asks to have masked."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any

import orjson

from checkrein.content.boundary import Boundary, Plan, Processed
from checkrein.content.cleaning import clean
from checkrein.content.injection import SENSITIVITY_OF
from checkrein.content.placeholders import Minter
from checkrein.core.action import Action
from checkrein.core.decision import Reason
from checkrein.core.errors import UsageError
from checkrein.core.graph import INJECTION
from checkrein.core.values import Unreadable
from checkrein.flow.passages import own_words
from checkrein.runtime.entry import Entry, text_of
from checkrein.runtime.history import History
from checkrein.spec.load import Spec
from checkrein.spec.models import Manifest

if TYPE_CHECKING:
    from checkrein.store.session import Session

DETECTED = "content.injection"


def result_plan(boundary: Boundary, manifest: Manifest, *, untrusted: bool, unattended: bool) -> Plan:
    plan, settings = boundary.plan("result", untrusted=untrusted), boundary.settings.injection
    if manifest.category and not settings.sensitivity:
        plan = replace(plan, sensitivity=SENSITIVITY_OF[manifest.category])
    if manifest.clean_result:
        plan = replace(plan, rewrite=(partial(clean, how=manifest.clean_result), *plan.rewrite))
    # Nobody could approve what follows a warning, so the agent is spared the record and carries on.
    return (
        replace(plan, injection="record")
        if unattended and plan.injection in ("warn", "redact", "block")
        else plan
    )


def labels_for(done: Processed, plan: Plan, *, released: bool) -> set[str]:
    """What a text's findings add to its event. Unless `released`, the model may have seen it untreated."""
    seen = plan.injection in ("warn", "redact") or (not released and plan.injection != "log")
    return done.exposed | ({INJECTION} if done.injected and seen else set())


def screen_message(boundary: Boundary, history: History, entry: Entry) -> None:
    """Label a message by what it holds. The application has it already, so nothing is changed."""
    foreign = entry.content if entry.name == "context" else None
    if entry.name == "user":
        text, attached = text_of(entry.content)
        foreign = [text if history.is_public(entry.agent) else own_words(text)[1], *attached]
    labels = set(entry.labels)
    plan = boundary.plan("prompt", untrusted=True)
    try:
        if foreign and foreign != [""] and plan.injection:
            only = replace(plan, categories=("injection",), rewrite=())
            labels |= labels_for(boundary.process(foreign, only, None), only, released=False)
        if not {"pii", "secret"}.isdisjoint(boundary.settings.access):
            labels |= boundary.process(entry.content, boundary.plan("prompt"), None).exposed
    except Unreadable as fault:
        raise UsageError(f"The message {fault}.") from None
    entry.labels = labels


def minted(minter: Minter) -> list[Entry]:
    return [Entry("placeholder", content=asdict(hidden)) for hidden in minter.fresh.values()]


def quarantine_seconds(boundary: Boundary, done: Processed | None) -> int | None:
    return boundary.settings.injection.quarantine_seconds if done and done.injected else None


def quarantined(session: "Session", history: History, source: str, content: Any, seconds: int) -> str:
    from checkrein.store import quarantine

    return quarantine.put(
        session,
        run=history.owner,
        tenant=history.caller.tenant,
        tool=source,
        content=orjson.dumps(content),
        now=history.setting.clock(),
        seconds=seconds,
    )


def after_detection(call: Action, history: History) -> Sequence[Reason]:
    """A detection makes side effects ask, until a person has approved one."""
    if not history.suspect or INJECTION not in call.labels:
        return ()
    message = f"The run has read what looks like an injected instruction (event {history.suspect})."
    return [
        Reason.ask(
            DETECTED,
            message,
            suggestion="Approve it if it is what the user wants; that settles it for later calls.",
        )
    ]


def barred(spec: Spec, labels: Collection[str], audience: str, name: str | None) -> Iterator[Reason]:
    """Object where `content.access` keeps one of these labels from this model or tenant."""
    for label, access in spec.settings.content.access.items():
        globs = getattr(access, f"{audience}s") if label in labels else None
        if globs is not None and not (name and any(fnmatchcase(name, glob) for glob in globs)):
            yield Reason.deny(
                "content.access",
                f"This {audience} may not see `{label}`.",
                suggestion=f"Hide that data, or list the {audience} under `content.access.{label}.{audience}s`.",
                location=spec.locate("content", "access", label),
            )
