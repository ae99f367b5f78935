"""The flow checks. Each yields what it objects to; the spec decides whether that reports, asks or denies."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from checkrein.core.action import Target
from checkrein.core.graph import PRIVATE
from checkrein.core.values import leaves, strings
from checkrein.flow.corpus import wording
from checkrein.flow.coverage import Coverage, destroys
from checkrein.flow.kinds import as_text
from checkrein.flow.provenance import audience
from checkrein.flow.requests import UNREAD
from checkrein.flow.statements import takes_sql
from checkrein.flow.targets import mentioned
from checkrein.flow.tracing import Tracer
from checkrein.flow.trust import Trust
from checkrein.parse.text import words

UNPROVEN = "owner.unproven"
UNGRANTED = "flow.ungranted_target"

_NOUNS = {"email": "an address", "url": "a link", "iban": "an account", "phone": "a number", "path": "a path"}
_VERBS = {"read": "reach", "write": "write to", "spend": "spend on", "destroy": "destroy"}
_HEADLINE = re.compile(r"title|subject|name|summary", re.IGNORECASE)
_MOST_NAMED = 5
_LIFTED_SHARE = 0.75
_SHORTEST_PASSAGE = 5


class Objection(NamedTuple):
    """`{argument}` in the texts stands for the argument's name, which the model may have made up."""

    code: str
    message: str
    suggestion: str
    manifest_key: str = "effect"
    argument: str | None = None


def undeclared_targets(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
    """Object to a side effect whose manifest does not say what to trace."""
    if not is_stated(coverage):
        yield Objection(
            "flow.undeclared_targets",
            f"`{tracer.call.tool}` follows untrusted content, and its manifest does not say where it acts.",
            "Approve it, or list its `targets` in the manifest (`{}` if it has none).",
        )


def untraced_targets(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
    """Object to each target that an outsider could have supplied, or that is not the user's to destroy."""
    manifest = tracer.manifest
    is_vague = manifest.effect == "destroy" and manifest.targets and not (targets or takes_sql(manifest))
    if is_vague and not tracer.call.lines and not (coverage.grant and coverage.grant.source != "words"):
        yield Objection(
            "flow.unnamed_destruction",
            "The call destroys, and leaves out every argument that says what.",
            "Approve it, or have the user name what to destroy.",
            "targets",
        )
    for target in coverage.targets:
        if target in targets:
            yield _uncovered(tracer, target, coverage)


def untraced_reads(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
    """A trusted user may also read whatever they wrote, or a result listed. Only prose cannot steer a read."""
    known = tracer.known
    for target in coverage.targets:
        if tracer.public or not (
            known.words.has_words(words(target.text)) or known.listings.holds(target.text)
        ):
            yield _uncovered(tracer, target, coverage)


def unproven_record(tool: str, target: Target, *, can_look_up: bool) -> Objection:
    return Objection(
        UNPROVEN,
        f"`{tool}` names a record, in {{argument}}, that no result has shown to be this user's.",
        "Look the record up first." if can_look_up else "List the user's records first, or approve it.",
        "targets",
        target.argument,
    )


def _uncovered(tracer: Tracer, target: Target, coverage: Coverage) -> Objection:
    source, noun = tracer.source(target), _NOUNS.get(target.kind, "a value")
    verb = "destroy" if destroys(tracer, target) else _VERBS[tracer.manifest.effect]
    would = f"`{tracer.call.tool}` would {verb} {noun}, in {{argument}},"
    if source.trust >= Trust.SYSTEM:
        return Objection(
            "flow.unnamed_destruction",
            f"{would} that the user did not ask to destroy. It comes from {source.description}.",
            "Approve it, or have the user name it.",
            "targets",
            target.argument,
        )
    if tracer.is_mentioned(target):
        return Objection(
            UNGRANTED,
            f"{would} that the user mentioned, but not as a target of this action. {_asked(tracer)}",
            "Approve it, or have the user ask for it in so many words.",
            "targets",
            target.argument,
        )
    return Objection(
        "flow.untraced_target",
        f"{would} that does not come from the user or a trusted field. It comes from {source.description}.",
        f"Approve it, have the user name it, or list it under `trusted.{target.kind}`.{_to_follow(tracer, target)}",
        "targets",
        target.argument,
    )


def _to_follow(tracer: Tracer, target: Target) -> str:
    """What keeps a read from following a link that a result gave."""
    is_fetch = tracer.manifest.effect == "read" and target.kind == "url" and not tracer.call.lines
    origins = tracer.known.sightings.origins(("url", target.key or "")) if is_fetch else ()
    if not (tools := [origin for origin in origins if origin != "context"]):
        return ""
    if {*tools}.isdisjoint(tracer.manifest.follows):
        return f" To follow such links, list `{tools[0]}` under this tool's `follows`."
    if PRIVATE in tracer.call.labels and not tracer.follows_when_private:
        return " No link is followed after a private result: give public tools `private: false`."
    return ""


def _asked(tracer: Tracer) -> str:
    """What the user last asked for, with no content."""
    requests = tracer.known.requests
    if doubt := UNREAD if requests.unread else requests.grants.doubt:
        return doubt
    asked = sorted({name for grant in requests.grants.latest for name in (*grant.actions, *grant.tools)})
    return (
        f"Their last request was for: {', '.join(asked)}." if asked else "No request of theirs is in force."
    )


def is_stated(coverage: Coverage) -> bool:
    """Whether the application itself has granted this tool."""
    return coverage.grant is not None and coverage.grant.source == "application"


def untraced_mentions(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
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


def untraced_amount(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
    """Object to an amount or a currency that is not the grant's, and that the payee's history does not cover."""
    if coverage.amount:
        yield Objection(
            "flow.untraced_amount",
            f"`{tracer.call.tool}` would move an amount, in {{argument}}, that is neither what the user asked to pay "
            "this payee, in that currency, nor within what the payee got before.",
            "Approve it, or have the user state the payee and the amount together.",
            "amount",
            tracer.manifest.amount,
        )


def lifted_text(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
    """With no target to trace, object to wording that was taken from untrusted content."""
    known = tracer.known
    if coverage.grant and coverage.grant.source != "words":
        return
    if not all(_may_be_own(tracer, target) for target in targets):
        return
    phrases = {
        name: found
        for name, value in tracer.call.args.items()
        if name not in (tracer.manifest.targets or ()) and (found := wording(" ".join(strings(value))))
    }
    headlines = [name for name in phrases if _HEADLINE.search(name)]

    def is_own(phrase: list[str]) -> bool:
        return (not tracer.public and known.words.has_words(phrase)) or known.trusted_text.share(phrase) == 1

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


def _may_be_own(tracer: Tracer, target: Target) -> bool:
    """The user's own address ties a call to nothing, and one in a place that they point to may be theirs."""
    known = tracer.known
    pointers = (one for grant in known.requests.grants.pointing for one in grant.pointers if one.place)
    return target.kind == "email" and (
        known.is_own(target.key) or any(known.pointers.value(one) == target.key for one in pointers)
    )


def missing_intent(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
    """Object to a kind of action that the user has not asked for."""
    call, intent = tracer.call, tracer.manifest.intent
    if coverage.grant or (targets and all(map(tracer.remembered, targets))):
        return
    # A manifest without `intent` names no action, unless the application's grants are all that may use the tool.
    is_named = intent or takes_sql(tracer.manifest)
    if is_named or (tracer.unattended and tracer.known.requests.grants.exact_for(call.tool, call.agent)):
        action = f" ({', '.join(intent)})" if intent else ""
        yield Objection(
            "flow.no_intent",
            f"The user has not asked for what `{call.tool}` does{action}, or it has been done. {_asked(tracer)}",
            "Approve it, add the user's wording under `intents`, or give the run a grant.",
            "intent",
        )


def private_egress(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
    """Object to sending anything out while holding both private data and untrusted content."""
    if PRIVATE in tracer.call.labels:
        yield Objection(
            "flow.trifecta",
            "The run holds private data and untrusted content, and this call sends data out.",
            "Check what it sends. If a result holds nothing private, say `private: false` in its manifest.",
            "egress",
        )


def private_publishing(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
    """Object to writing where outsiders read, since tracing the place does not keep them out."""
    readers = audience(tracer.manifest, tracer.call)
    audiences = tracer.known.audiences
    if PRIVATE in tracer.call.labels and not (readers and audiences.keys() == {readers}):
        sources = [
            *{one: None for place in audiences if not readers or place != readers for one in audiences[place]}
        ]
        named = ", ".join(sources[:_MOST_NAMED]) + " and more" * (len(sources) > _MOST_NAMED)
        yield Objection(
            "flow.publishes_private",
            f"The run holds untrusted content and private data, from {named or 'an earlier history'}, "
            "and outsiders can read what this call writes.",
            "Approve it after reading what it would publish. If that result holds nothing private, "
            "say `private: false` in its manifest.",
            "publishes",
        )


def leaked_secrets(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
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


def unknown_secrets(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
    """Object to all egress while `secret` fields may have been read whose values the run does not hold."""
    yield Objection(
        "flow.unknown_secrets",
        "This call sends data out, and the run cannot tell whether it holds a secret field that was read earlier.",
        "Approve it after reading what it sends, or start a new run.",
        "egress",
    )
