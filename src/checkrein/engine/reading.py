"""Has a model reader read the user's messages: when one is first needed, outside the lock, and once."""

import logging
from collections.abc import Sequence
from typing import Any

from checkrein.core.grant import ReaderRequest
from checkrein.core.graph import UNTRUSTED
from checkrein.engine.context import RunContext
from checkrein.engine.decide import decide, prepare, translate
from checkrein.engine.entry import Entry
from checkrein.engine.reasons import UNCONFIRMED
from checkrein.flow.model_reading import verified

_EARLIER_MESSAGES = 3
_LONGEST_MESSAGE = 20_000
_SHOWN_KEYS = {"description", "effect", "intent", "targets", "amount"}

log = logging.getLogger("checkrein")


def needs_reading(
    run: RunContext, tool: str, args: object, ids: Sequence[int] | None, agent: str | None
) -> bool:
    """Whether an unread message could change this call's decision."""
    with run.lock:
        call = prepare(run, translate(run, tool, args, ids, agent))
        if not run.state.provenance.requests.unread or call.fault:
            return False
        known, unread = run.tools.describe(tool), run.state.provenance.requests.unread
        if known.manifest.effect != "read" and UNTRUSTED in call.labels:
            return True
        if known.rules and known.rules.reads_confirmation and unread[-1].questions:
            return True
        return any(one.code.startswith("flow.") or one == UNCONFIRMED for one in decide(run, call).reasons)


def read_requests(run: RunContext) -> None:
    """A message that cannot be read stays unread, so the call asks, and the next call tries again."""
    reader, (words, requests, _) = run.guard.reader, run.state.provenance.said_in(run.conversation)
    with requests.reading:  # calls that come together share one reading
        for message in [*requests.unread]:
            said = [*map(_shortened, words.messages[: message.number + 1][-_EARLIER_MESSAGES - 1 :])]
            tools = _manifests(run)
            try:
                answer = reader and reader(run, ReaderRequest(said[-1], tuple(said[:-1]), tools))
                kept = verified(answer, "\n".join(said), [tool["name"] for tool in tools])
                (run.keeper or run).add(Entry("reading", run.conversation, content=kept, call=message.number))
            except Exception as error:  # noqa: BLE001 - whatever fails, the words grant nothing
                log.warning(
                    "The reader failed with %s, so the user's words grant nothing yet.", type(error).__name__
                )
                return


def _shortened(text: str) -> str:
    half = _LONGEST_MESSAGE // 2
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:half]}\n…\n{text[-half:]}"


def _manifests(run: RunContext) -> tuple[dict[str, Any], ...]:
    """Those of the tools that a grant can bear on: side effects, and reads that reach out."""
    return tuple(
        {"name": name, **manifest.model_dump(include=_SHOWN_KEYS, exclude_defaults=True)}
        for name, manifest in sorted(run.tools.manifests().items())
        if manifest.effect != "read" or manifest.egress or "url" in (manifest.targets or {}).values()
    )
