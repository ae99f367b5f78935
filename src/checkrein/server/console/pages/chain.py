"""The audit chain's state, as a page says it."""

from typing import NamedTuple

from checkrein.store.chain import Verified
from checkrein.store.chain_watch import ChainState, ChainStatus
from checkrein.store.tokens import Token

# The tone, a label and a sentence.
_WORDS: dict[ChainState, tuple[str, str, str]] = {
    "intact": ("allow", "Intact", "The chain is intact."),
    "was_intact": ("ask", "Not rechecked", "The chain has not been checked since its last verification."),
    "checking": ("ask", "Checking", "The chain is being verified. Reload in a moment."),
    "broken": ("deny", "Broken", "The chain is broken."),
    "unreadable": ("ask", "Not verified", "The chain could not be verified."),
}


class Status(NamedTuple):
    tone: str
    label: str
    headline: str
    detail: str
    checked: float | None
    broken_at: int | None


def status(chain: ChainStatus, token: Token) -> Status:
    """All tenants share one chain, so one tenant is told only whether it holds."""
    result, fault, broken_at = chain.result, chain.fault, None
    if token.tenant is not None:
        detail = "Tell the server's operator." if fault else ""
    elif fault:
        detail = f"Record {fault.seq}: {fault.fault}."
        broken_at = min(max(fault.seq, 0), 2**63 - 2)  # a forged record can have any number
    elif isinstance(result, Verified):
        pruned = f" {result.pruned:,} older ones were pruned." if result.pruned else ""
        detail = f"It held up to record {result.head.seq:,}.{pruned}"
    else:
        detail = str(result or "")
    return Status(*_WORDS[chain.state], detail, chain.began, broken_at)
