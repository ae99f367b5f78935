"""The built-in reader: finds what a message asks for, with word lists. When in doubt, it grants nothing."""

from collections.abc import Mapping, Sequence

from checkrein.core.grant import Grant, Reading
from checkrein.flow.reader.clauses import Clause, clauses
from checkrein.flow.reader.lexicon import understand
from checkrein.flow.reader.links import named_links
from checkrein.flow.reader.message import Message
from checkrein.flow.reader.money import with_money
from checkrein.flow.reader.revisions import Revisions
from checkrein.flow.reader.zones import mark_zones
from checkrein.parse.text import normalise

__all__ = ["LIMIT", "named_links", "read"]

LIMIT = 2000  # bytes of a message that can grant anything
_TAIL = 300  # bytes at the end of a longer one that can still withdraw

_ASSENT = (
    "affirmations",
    "courtesies",
    "leads",
    "asks",
    "pauses",
    "joiners",
    "additions",
    "pronouns",
    "does",
)
_RESERVATIONS = (
    "negations",
    "late_negations",
    "contrasts",
    "corrections",
    "retractions",
    "conditions",
    "doubts",
    "warnings",
    "exclusions",
    "limits",
)


def read(text: str, intents: Mapping[str, Sequence[str]], previous: Sequence[Grant] = ()) -> Reading:
    """What the user's own words grant and withdraw. `previous` is the grants of their message before."""
    head = _encoded(text[:LIMIT])[:LIMIT].decode(errors="ignore")
    if is_cut := len(text) > LIMIT or len(_encoded(text)) > LIMIT:
        # A sentence that is cut short may have lost its negation.
        head = head[: max(head.rfind(stop) for stop in (". ", "\n", "。")) + 1]
    if not (message := _message(head, intents)):
        return Reading(doubt="The built-in reader does not know the language of the request.")
    revisions = Revisions(message, previous)
    for clause in message.clauses:
        revisions.apply(clause)
    revisions.finish()
    if not is_cut:
        return Reading(tuple(revisions.grants), tuple(revisions.withdrawn), _agrees(message))
    if tail := _message(_encoded(text[-_TAIL:])[-_TAIL:].decode(errors="ignore"), intents):
        revisions.take_withdrawals(tail)
    revisions.drop_repeated(text[len(head) :])
    doubt = f"The message was too long to read whole: only its first {LIMIT:,} bytes can ask for anything."
    return Reading(tuple(revisions.grants), tuple(revisions.withdrawn), doubt=doubt)


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _message(text: str, intents: Mapping[str, Sequence[str]]) -> Message | None:
    text = normalise(text)[: 2 * LIMIT]
    if not (understood := understand(text, intents)):
        return None
    lexicon, tokens = understood
    found = clauses(with_money(tokens, lexicon.language), lexicon)
    for clause in found:
        mark_zones(clause)
    return Message(text, lexicon.language, found)


def _agrees(message: Message) -> bool:
    """Whether the message is a yes, and all else in it is courtesy or a further request."""
    found = message.clauses
    if not found or not any(token.plays("affirmations") for token in found[0].opening):
        return False
    further = next((index for index, clause in enumerate(found) if _adds_request(clause)), len(found))
    return all(map(_assents, found[:further])) and not any(
        clause.has(*_RESERVATIONS) or clause.mood == "idle" for clause in found
    )


def _adds_request(clause: Clause) -> bool:
    return clause.mood == "request" and clause.has("joiners", "additions")


def _assents(clause: Clause) -> bool:
    return all(
        token is clause.verb
        or token.plays(*_ASSENT)
        or (token.form == "mark" and token.text in "👍✅")
        or (
            clause.mood == "request"
            and token.plays("determiners", "persons", "messages", "funds", "nouns", "verbs")
        )
        for token in clause.tokens
    )
