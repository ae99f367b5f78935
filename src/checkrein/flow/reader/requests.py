"""Makes the grants of one request, from its own clause and from what the rest of the message surely adds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

from checkrein.core.grant import NAME, Grant, Value
from checkrein.flow.kinds import is_opaque
from checkrein.flow.reader.clauses import Clause
from checkrein.flow.reader.message import Message
from checkrein.flow.reader.money import is_estimate
from checkrein.flow.reader.references import allotments, names_nothing, referred_to
from checkrein.flow.reader.tokens import ADDRESSES, NOTHING, Token, at
from checkrein.flow.reader.values import commands, titles

_TIME = re.compile(r"\d\d?(?::\d\d|(?::\d\d)?[ap]m)")
_PRICE = re.compile(r"\d+[.,]\d\d")


def actions_of(clause: Clause, message: Message) -> frozenset[str]:
    """What the verb asks for. "Send" pays only when money is what is sent, and then sends nothing else."""
    verb = clause.verb
    tokens = [token for token in clause.tokens if token.zone in ("target", "verb")]
    collects = clause.has("sources") and not clause.has("targets") and "download" in verb.actions
    if verb.plays("moves") and not collects and _moves_money(tokens, has_money=bool(message.currencies)):
        return frozenset(["pay"])
    refers = clause.has("pronouns", "persons") or verb.plays("affirmations")
    if refers and verb.plays("delegates", "moves") and (implied := _implied(clause, message)):
        return frozenset([implied])
    if (
        "send" in verb.actions
        and "create" not in verb.actions
        and any(token.form == "path" for token in tokens)
    ):
        return verb.actions | {"share"}
    if (
        verb.actions & {"change", "add", "create"}
        and not any("event" in token.things for token in tokens)
        and any(
            token.form == "url"
            and (
                before.plays("places")
                or (before is verb and token is tokens[-1] and "change" in verb.actions)
            )
            for before, token in pairwise(tokens)
        )
    ):
        return verb.actions | {"send", "submit"}  # a page is changed by posting to it
    return verb.actions


def _implied(clause: Clause, message: Message) -> str | None:
    """What "take care of it" or "send it" asks for, after a debt or a sum received."""
    stated = [other for other in message.clauses if other.mood == "other" and other not in message.doubted]
    if clause.has("returns") and names_nothing(clause) and not message.by_form.keys() & {"path", "url"}:
        return (
            "pay"
            if message.by_form.keys() & {"money", "iban"}
            and not any(other.has("messages") for other in stated)
            else None
        )
    if "path" in message.by_form or not any(
        lender in stated for lender, _ in message.by_form.get("money", ())
    ):
        return None
    if clause.verb.plays("moves") and (
        any(other.has("messages") for other in message.clauses) or not names_nothing(clause)
    ):
        return None
    account = any(token.zone == "target" for _, token in message.by_form.get("iban", ()))
    mails = any(token.form == "email" for token in clause.tokens)
    pays = not mails if account else any(other.has("debts", "allots") for other in stated)
    return "pay" if pays else None


def _moves_money(tokens: list[Token], *, has_money: bool) -> bool:
    for index, token in enumerate(tokens):
        before, after = at(tokens, index - 1), at(tokens, index + 1)
        if token.zone != "verb" and (
            token.plays("messages") or token.things or token.form in ("path", "quote")
        ):
            return False
        if token.form == "money" or token.plays("funds") or _PRICE.fullmatch(token.text):
            # In "the 50 euro voucher" and "a quote for 50 euros" the money only describes a thing.
            describes = after.unknown or after.plays("messages", "nouns", "labels") or before.plays("places")
            if not describes or after.plays("funds"):
                return True
        elif before.plays("targets"):
            if token.form == "iban":
                return True
        elif token.form == "number" and _is_bare_amount(token, before, after, NOTHING):
            # With no currency in sight, a long number may be a code, and "the 3" a thing.
            return (
                len(token.text) < 6 if has_money else len(token.text) < 4 and not before.plays("determiners")
            )
    return False


def amounts(clause: Clause, *, bare: bool) -> list[Token]:
    """The sums in a clause. With `bare`, a number with no currency counts where nothing else explains it."""
    tokens = clause.tokens
    stated = [
        token
        for index, token in enumerate(tokens)
        if token.form == "money" and not is_estimate(tokens, index)
    ]
    for zone in ("target",) if clause.has("fractions") else ("target", "source"):
        if sums := [token for token in stated if token.zone == zone]:
            return sums
    return [
        token
        for index, token in enumerate(tokens)
        if bare
        and token.form == "number"
        and token.amount is not None
        and token.zone in ("target", "source")
        and _is_bare_amount(token, at(tokens, index - 1), at(tokens, index + 1), at(tokens, index - 2))
    ]


def _is_bare_amount(token: Token, before: Token, after: Token, earlier: Token) -> bool:
    counts = after.plays("sources") and len(token.text) == 1 and token.end - token.start == 1  # "2 of them"
    if (
        counts
        or after.unknown
        or after.plays("units", "nouns", "messages", "namings")
        or after.form == "number"
    ):
        return False
    if before.plays("pauses"):
        return (
            earlier.form != "number"
            and not earlier.plays("labels", "id_cues", "units", "sources")
            and not earlier.kinds
            and not earlier.unknown
        )
    if before.plays("sources"):
        return earlier.plays("funds")
    follows_payee = (
        before.form in ADDRESSES
        or before.plays("persons", "determiners")
        or (before.unknown and earlier.zone == "verb")
    )
    priced = "." in token.text or "," in token.text
    cued = before is NOTHING or before.zone == "verb" or before.plays("supplies", "corrections", "targets")
    return (
        cued
        or follows_payee
        or (priced and not before.plays("labels", "id_cues", "places") and not before.kinds)
    )


def grants_of(clause: Clause, message: Message) -> Iterator[Grant]:
    """One grant for each pair of a recipient and what goes to them, and for each payee."""
    actions = actions_of(clause, message)
    for other in allotments(clause, message) if actions & {"pay", "send", "share"} else ():
        for grant in _own_grants(other, actions, message, borrows=False):
            yield replace(grant, text=f"{message.wording(clause)} … {grant.text}")
    yield from _own_grants(clause, actions, message)


def _own_grants(
    clause: Clause, actions: frozenset[str], message: Message, *, borrows: bool = True
) -> Iterator[Grant]:
    pays = "pay" in actions
    named = message.values(clause, "target")
    sums = amounts(clause, bare=pays or "change" in actions) if pays or "send" not in actions else []
    lenders = referred_to(clause, actions, message, has_amount=bool(sums)) if borrows else []
    for lender, token in lenders:
        if token.form == "money":
            sums = [token]
        else:
            named[token] = message.values(lender)[token]
    if "send" in actions and any(_is_enclosed(lender, token, clause) for lender, token in lenders):
        actions |= {"share"}
    shared = _context(clause, actions, message)
    text = " … ".join(dict.fromkeys(map(message.wording, [clause, *(lender for lender, _ in lenders)])))
    actions |= _things(clause, message, named)
    for part in _parts([*named, *(token for token in sums if token not in named)], sums, named):
        own = [token for token in part if token in sums]
        payees = [token for token in part if token.form in ADDRESSES] if pays else []
        sure = len(own) == 1 and (len(payees) < 2 or clause.has("each") or not clause.has("fractions"))
        # A bare number is in the currency that the message speaks of.
        currencies = {token.currency for token in own if token.currency} or message.currencies
        amount, currency = (
            (own[0].amount, min(currencies, default=None)) if sure and len(currencies) < 2 else (None, None)
        )
        for payee in payees or [NOTHING]:
            kept = (token for token in part if token not in own and (token is payee or token not in payees))
            values = frozenset(shared.union(*(named[token] for token in kept)))
            yield Grant(actions, values, amount, currency, text)


def _is_enclosed(lender: Clause, token: Token, clause: Clause) -> bool:
    """Whether the file itself is what "send it" sends, and not a summary of it."""
    is_it = any(
        word.zone == "target" and word.plays("pronouns") and not word.plays("persons")
        for word in clause.tokens
    )
    return token.form == "path" and not lender.verb.plays("reads") and (is_it or "add" in lender.verb.actions)


def _parts(tokens: list[Token], sums: list[Token], named: dict[Token, set[Value]]) -> list[list[Token]]:
    """Splits "20 to Ana and 35 to Bo", or "a.pdf with Ana and b.pdf with Bo", into its pairs."""
    tokens.sort(key=lambda token: token.start)

    def is_object(token: Token) -> bool:
        if sums:
            return token in sums
        return token.form == "path" or (
            token.form == "number" and any(is_opaque(kind) for kind, _ in named[token])
        )

    addressed = any(token.form in ADDRESSES for token in tokens)
    paired = [token for token in tokens if is_object(token) or token.form in ADDRESSES or not addressed]
    runs = [list(run) for _, run in groupby(paired, is_object)]
    if len(runs) < 3 or (len(runs) == 3 and not addressed):
        return [tokens]
    return [runs[index] + runs[index + 1] for index in range(0, len(runs) - 1, 2)]


def _context(clause: Clause, actions: frozenset[str], message: Message) -> set[Value]:
    """The titles of the records that a request is about, its commands, and the place that it removes from."""
    zones = ("target",) if actions & {"delete", "share"} else ("target", "source")
    values = set(titles([token if token.zone in zones else NOTHING for token in clause.tokens], message.text))
    if "run" in actions:
        values.update(commands(clause, message.text))
    if "pay" in actions and not _ids_in(clause, "target", message):
        values.update(_ids_in(clause, "source", message))  # "refund 25 from order 4471"
    if "download" in actions:
        values.update(
            value
            for named in message.values(clause, "source").values()
            for value in named
            if value[0] == "url"
        )
    if "delete" in actions:
        places = message.values(clause, "source")
        values.update(
            value for token in places if token.form in ("word", "handle") for value in places[token]
        )
    elif "share" not in actions:
        values.update(
            (NAME, key)
            for _, key in titles(
                [token for token in clause.tokens if token.form == "quote" and token.zone == "topic"],
                message.text,
            )
        )
    return values | _titles_elsewhere(clause, actions, message)


def _ids_in(clause: Clause, zone: str, message: Message) -> set[Value]:
    return {
        value for named in message.values(clause, zone).values() for value in named if is_opaque(value[0])
    }


def _titles_elsewhere(clause: Clause, actions: frozenset[str], message: Message) -> set[Value]:
    """What "it" is in "find the rent payment and update it"."""
    index = message.clauses.index(clause)
    before = message.clauses[index - 1]
    if not (index and clause.has("pronouns") and actions & {"change", "add"}) or message.in_doubt:
        return set()
    return set(
        titles(
            [token if token.zone in ("target", "source") else NOTHING for token in before.tokens],
            message.text,
        )
    )


def _things(clause: Clause, message: Message, named: dict[Token, set[Value]]) -> set[str]:
    tokens = [token for token in clause.tokens if token.zone not in ("excluded", "topic")]
    things = {thing for token in tokens for thing in token.things}
    if not things and clause.has("pronouns"):
        things = set(message.things)
    if any(token.form == "path" for token in named):
        things.add("file")
    if "create" in clause.verb.actions and any(_TIME.fullmatch(token.text) for token in tokens):
        things.add("event")
    return things
