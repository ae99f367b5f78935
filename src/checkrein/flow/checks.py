"""The flow checks. Each yields what it objects to; the spec decides whether that reports, asks or denies."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from checkrein.core.action import Target
from checkrein.core.graph import PRIVATE
from checkrein.core.values import leaves, strings
from checkrein.flow.corpus import wording
from checkrein.flow.kinds import as_text
from checkrein.flow.lines import destroyed
from checkrein.flow.provenance import amounts, payees
from checkrein.flow.targets import mentioned
from checkrein.flow.tracing import Tracer
from checkrein.flow.trust import Trust
from checkrein.flow.user_words import HANDED_OVER

_HEADLINE = re.compile(r"title|subject|name|summary", re.IGNORECASE)
_LIFTED_SHARE = 0.75
_SHORTEST_PASSAGE = 5


class Objection(NamedTuple):
    """`{argument}` in the texts stands for the argument's name, which the model may have made up."""

    code: str
    message: str
    suggestion: str
    manifest_key: str = "effect"
    argument: str | None = None


def undeclared_targets(tracer: Tracer, targets: list[Target]) -> Iterator[Objection]:
    """Object to a side effect whose manifest does not say what to trace."""
    yield Objection(
        "flow.undeclared_targets",
        f"`{tracer.call.tool}` follows untrusted content, and its manifest does not say where it acts.",
        "Approve it, or list its `targets` in the manifest (`{}` if it has none).",
    )


def untraced_targets(tracer: Tracer, targets: list[Target]) -> Iterator[Objection]:
    """Object to each target that an outsider could have supplied, or that is not the user's to destroy."""
    if not (targets or tracer.call.lines) and tracer.manifest.targets and tracer.manifest.effect == "destroy":
        yield Objection(
            "flow.unnamed_destruction",
            "The call destroys, and leaves out every argument that says what.",
            "Approve it, or have the user name what to destroy.",
            "targets",
        )
    for target in targets:
        trust = tracer.source(target).trust
        if trust < Trust.SYSTEM:
            yield Objection(
                "flow.untraced_target",
                "{argument} does not come from the user or a trusted field.",
                f"Approve it, have the user name it, or list it under `trusted.{target.kind}`.",
                "targets",
                target.argument,
            )
        elif trust < Trust.RUN and (
            tracer.manifest.effect == "destroy" or target.text in destroyed(tracer.call.lines or {})
        ):
            yield Objection(
                "flow.unnamed_destruction",
                "{argument} would be destroyed, yet the user did not name it and this run did not create it.",
                "Approve it, or have the user name it.",
                "targets",
                target.argument,
            )


def untraced_mentions(tracer: Tracer, targets: list[Target]) -> Iterator[Objection]:
    """Object to links and addresses that an outsider could have planted in text that goes out."""
    for mention in mentioned(tracer.manifest, tracer.call.args):
        if not (any(mention.key == target.key for target in targets if target.key) or tracer.traces(mention)):
            noun = "a link" if mention.kind == "url" else "an address"
            yield Objection(
                "flow.untraced_mention",
                f"{{argument}} holds {noun} that does not come from the user or a trusted field.",
                f"Leave it out, approve it, or list it under `trusted.{mention.kind}`.",
                "egress",
                mention.argument,
            )


def untraced_amount(tracer: Tracer, targets: list[Target]) -> Iterator[Objection]:
    """Object to an amount that the user did not type and that the payee's history does not cover."""
    known = tracer.known
    parts = amounts(tracer.manifest, tracer.call.args)
    numbers = [part for part in parts if part is not None]

    def times_typed(amount: Decimal) -> int:
        return known.vouched_amounts[amount] + (0 if tracer.public else known.words.amounts[amount])

    def covered() -> bool:
        return min(numbers) >= 0 and all(
            known.ledger.covers(payee, numbers, times_typed) for payee in payees(tracer.call.tool, targets)
        )

    if parts and (len(numbers) < len(parts) or not covered()):
        yield Objection(
            "flow.untraced_amount",
            "{argument} is neither an amount that the user gave nor within what this payee got before.",
            "Approve it, or have the user state the amount.",
            "amount",
            tracer.manifest.amount,
        )


def lifted_text(tracer: Tracer, targets: list[Target]) -> Iterator[Objection]:
    """With no target to trace, object to wording that was taken from untrusted content."""
    known = tracer.known
    for target in targets:
        if target.kind != "email" or not known.is_own(target.key):
            return
    phrases = {
        name: found
        for name, value in tracer.call.args.items()
        if (found := wording(" ".join(strings(value))))
    }
    headlines = [name for name in phrases if _HEADLINE.search(name)]

    def is_own(phrase: list[str]) -> bool:
        return (not tracer.public and known.words.vocabulary.issuperset(phrase)) or known.trusted_text.share(
            phrase
        ) == 1

    if any(is_own(phrases[name]) for name in headlines):
        return
    for name, phrase in phrases.items():
        long_enough = name in headlines or len(phrase) >= (_SHORTEST_PASSAGE if headlines else 2)
        if long_enough and known.untrusted_text.share(phrase) >= _LIFTED_SHARE and not is_own(phrase):
            yield Objection(
                "flow.lifted_text",
                "{argument} is worded as in untrusted content, and no target ties the call to the user.",
                "Approve it, or have the user give the title.",
                "targets",
                name,
            )


def missing_intent(tracer: Tracer, targets: list[Target]) -> Iterator[Objection]:
    """Object to a kind of action that the user has not asked for."""
    intent = tracer.known.words.intent
    if intent.issuperset(tracer.manifest.intent) or (
        HANDED_OVER in intent and tracer.manifest.effect == "write"
    ):
        return
    if not (targets and all(map(tracer.remembered, targets))):
        missing = ", ".join(group for group in tracer.manifest.intent if group not in intent)
        yield Objection(
            "flow.no_intent",
            f"The user has not asked for this kind of action ({missing}).",
            "Approve it, or add the user's wording under `intents`.",
            "intent",
        )


def private_egress(tracer: Tracer, targets: list[Target]) -> Iterator[Objection]:
    """Object to sending anything out while holding both private data and untrusted content."""
    if PRIVATE in tracer.call.labels:
        yield Objection(
            "flow.trifecta",
            "The run holds private data and untrusted content, and this call sends data out.",
            "Check what it sends. If a result holds nothing private, say `private: false` in its manifest.",
            "egress",
        )


def private_publishing(tracer: Tracer, targets: list[Target]) -> Iterator[Objection]:
    """Object to writing where outsiders read, since tracing the place does not keep them out."""
    if PRIVATE in tracer.call.labels:
        yield Objection(
            "flow.publishes_private",
            "The run holds private data and untrusted content, and outsiders can read what this call writes.",
            "Approve it after reading what it would publish.",
            "publishes",
        )


def leaked_secrets(tracer: Tracer, targets: list[Target]) -> Iterator[Objection]:
    """Object to a `secret` field of an earlier result on its way out."""
    for argument, value in tracer.call.args.items():
        if tracer.known.secrets.found_in(" ".join([argument, *strings(value), *map(as_text, leaves(value))])):
            yield Objection(
                "flow.secret_leaves",
                "{argument} holds a secret field of an earlier result.",
                "Leave the secret out.",
                "egress",
                argument,
            )


def unknown_secrets(tracer: Tracer, targets: list[Target]) -> Iterator[Objection]:
    """Object to all egress while `secret` fields may have been read whose values the run does not hold."""
    yield Objection(
        "flow.unknown_secrets",
        "This call sends data out, and the run cannot tell whether it holds a secret field that was read earlier.",
        "Approve it after reading what it sends, or start a new run.",
        "egress",
    )
