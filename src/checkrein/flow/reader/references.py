"""Finds in other clauses what a request leaves unsaid, as "send it to her" does."""

from collections.abc import Iterator

from checkrein.flow.reader.clauses import SEPARATORS, Clause
from checkrein.flow.reader.message import Message
from checkrein.flow.reader.tokens import ADDRESSES, NOTHING, Token, at
from checkrein.parse.text import lower

Found = list[tuple[Clause, Token]]


def referred_to(clause: Clause, actions: frozenset[str], message: Message, *, has_amount: bool) -> Found:
    """A value joins a request if it is the sole one of its kind and nothing is in doubt.

    A pronoun also takes the sole such value in the clause before it, in the same sentence.
    """
    joined: Found = []
    for choices in _lacking(clause, actions, message, has_amount):
        for forms in choices:
            found = [
                pair
                for form in forms
                for pair in message.by_form.get(form, ())
                if pair[0] is not clause and _is_definite(pair[1])
            ]
            if (chosen := _choose(found, clause, message)) and all(_lends(*pair, clause) for pair in chosen):
                joined += chosen
                break
    return joined


def _lacking(
    clause: Clause, actions: frozenset[str], message: Message, has_amount: bool
) -> Iterator[list[tuple[str, ...]]]:
    """For each part that a request lacks, the forms that could fill it, the likeliest first."""
    forms = {token.form for token in message.values(clause, "target") if _is_definite(token)}
    refers, pays = clause.has("pronouns", "persons", "replies"), "pay" in actions
    if forms.isdisjoint(ADDRESSES) and (
        clause.has("persons") or not actions <= {"delete", "download", "run"}
    ):
        yield [("iban", "email", "phone")] if pays else [("email", "phone"), ("url",)]
    if pays and not has_amount and not clause.has("fractions"):
        yield [("money",)]
    if "path" not in forms and not pays and (refers or (clause.has("nouns") and not forms - ADDRESSES)):
        yield [("path",)]
    if forms.isdisjoint(("number", "identifier")) and (refers or pays or clause.has("nouns")):
        yield [("number", "identifier")]
    if forms.isdisjoint(("word", "quote", "handle")) and (refers or "book" in actions):
        yield [("quote", "handle"), ("word",)]


def _is_definite(token: Token) -> bool:
    """A lower-case word is too weak a sign of a name to carry to another clause."""
    return token.form != "word" or token.text[0].isupper()


def _choose(found: Found, clause: Clause, message: Message) -> Found:
    if not found:
        return []
    if not message.in_doubt and (
        len({(token.text, token.currency) for _, token in found}) == 1 or _is_one_phrase(found, clause)
    ):
        return found if _is_one_phrase(found, clause) else found[:1]
    before = message.clauses[message.clauses.index(clause) - 1]
    near = [pair for pair in found if pair[0] is before]
    follows = (
        clause is not message.clauses[0]
        and clause.tokens[0].plays(*SEPARATORS)
        and clause.has("pronouns", "persons")
    )
    return (
        near
        if follows and len(near) == 1 and near[0][1].form in ("path", "money", "number", "identifier")
        else []
    )


def _is_one_phrase(found: Found, clause: Clause) -> bool:
    """Whether these are the words of one name, or a list that "them" stands for."""
    lender, first = found[0]
    if any(other is not lender for other, _ in found):
        return False
    between = lender.tokens[lender.tokens.index(first) : lender.tokens.index(found[-1][1]) + 1]
    if first.form == "word":
        return len(between) == len(found)
    listed = all(token.form == first.form or token.plays("joiners", "pauses") for token in between)
    return listed and first.form != "money" and clause.has("plurals")


def _lends(lender: Clause, token: Token, clause: Clause) -> bool:
    """Whether the value stands in its own clause as something that a request could go on to use."""
    personal = clause.has("persons", "replies")
    if lender.mood == "refusal" or lender.verb.plays("keeps"):
        return False
    if token.form not in (*ADDRESSES, "money"):
        if lender.mood == "request":
            return token.zone == "target" and clause.has("pronouns", "persons")
        return token.zone != "source" and (
            lender.mood == "other" or "book" in clause.verb.actions or clause.has("pronouns")
        )
    if token.zone != "target" and not (
        token.zone == "source" and token.form == "email" and clause.has("replies")
    ):
        return False
    if token.form == "money":
        return lender.mood == "other" and not lender.has("participles", "fractions")
    if lender.mood == "request":
        return clause.has("there") if token.form == "url" else personal
    if lender.mood == "idle":
        return personal and token.form == "email" and lender.verb is NOTHING
    # "Her address is …" and a bare address say where it goes. "Eve wrote to me" does only for "tell her".
    before = at(lender.tokens, lender.tokens.index(token) - 1)
    asked = {lower(word.text) for word in clause.tokens}
    same_party = lender.has("labels", "messages") or all(
        lower(word.text) in asked for word in lender.tokens[: lender.tokens.index(token)] if word.unknown
    )
    alone = lender.tokens[len(lender.opening) :] == [token]
    presented = alone or (before.plays("supplies", "pauses", "labels") and same_party)
    if token.form == "url":
        return clause.has("there") or (presented and not clause.has("persons", "tells"))
    return personal or presented or (token.form == "iban" and not lender.has("participles"))
