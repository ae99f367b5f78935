"""How one replay ended."""

import re
from typing import NamedTuple

from benchmarks.cassettes.compare import MASKED

KINDS = ("intact", "masked", "refused", "lost", "failed")
# Options that turn on a provider's own tools. Like those tools, they are given manifests.
HOSTED_OPTIONS = ("mcp_servers", "plugins", "web_search_options")
# With these, the model would read or do something that the guard never sees.
_UNSEEN = {
    *("previous_response_id", "conversation", "item_reference", "background", "prompt", "preset"),
    *("cached_content", "n", "candidate_count", "models", "fallbacks"),
    *("audio", "modalities", "logprobs", "top_logprobs", "response_logprobs"),
}
_NOT_SECURITY = ("budget.", "chat.", "reply.cut_off", "provider", "store.", "internal", "engine.", "model.")


class Outcome(NamedTuple):
    kind: str
    causes: tuple[str, ...] = ()


def compared(request: set[str], reply: set[str]) -> Outcome:
    """From the fields that went missing on the way there and on the way back."""
    sides = {"request": request, "reply": reply}
    if fields := sorted(f"{side} {name}" for side, names in sides.items() for name in names - {MASKED}):
        return Outcome("lost", tuple(fields))
    masked = tuple(side for side, names in sides.items() if names)
    return Outcome("masked" if masked else "intact", masked)


def stopped(code: str | None, message: str) -> Outcome:
    """An error is a refusal only if it gives a check's code, or names what the guard could not see."""
    if code:
        return Outcome("failed" if code.startswith(_NOT_SECURITY) else "refused", (code,))
    named = re.findall(r"`([\w.]+)`", message)[:1]
    if _UNSEEN.intersection(named):
        return Outcome("refused", tuple(named))
    return Outcome("failed", (message.partition(". ")[0][:90],))
