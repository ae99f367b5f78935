"""Finds in other clauses what a request leaves unsaid, as "send it to her" does."""

from collections.abc import Iterator
from itertools import pairwise

from checkrein.flow.reader.clauses import SEPARATORS, Clause
from checkrein.flow.reader.message import Message
from checkrein.flow.reader.tokens import ADDRESSES, NOTHING, Token, at
from checkrein.parse.text import lower

Found = list[tuple[Clause, Token]]


def referred_to(clause: Clause, actions: frozenset[str], message: Message, *, has_amount: bool) -> Found:
    """A value joins a request if it is the sole one of its kind that the message has not set aside.

    A pronoun also takes the sole file or id in the clause before it.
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


def allotments(clause: Clause, message: Message) -> list[Clause]:
    """The clauses such as "Ana gets 40 euros" that say who gets what, if the request does not."""
    has_values = any(token.form in (*ADDRESSES, "money", "path") for token in clause.tokens)
    if has_values or not names_nothing(clause):
        return []
    return [
        other
        for other in message.clauses
        if other.mood == "other"
        and (
            other.has("allots")
            or (clause.has("plurals") and not other.has("statements", "subjects", "sources"))
        )
        and other not in message.doubted
        and not other.has("participles")
        and any(token.form in ADDRESSES for token in other.tokens)
        and any(token.form in ("money", "path", "url") for token in other.tokens)
    ]


def _lacking(
    clause: Clause, actions: frozenset[str], message: Message, has_amount: bool
) -> Iterator[list[tuple[str, ...]]]:
    """For each part that a request lacks, the forms that could fill it, the likeliest first."""
    forms = {token.form for token in message.values(clause, "target") if _is_definite(token)}
    # "Clean up" as a sentence of its own is not about the file that was just praised.
    elides = (
        "delete" not in actions or clause.tokens[0].plays(*SEPARATORS) or message.language.verb != "first"
    )
    refers = clause.has("pronouns", "persons", "replies") or (elides and names_nothing(clause))
    pays = "pay" in actions
    if forms.isdisjoint(ADDRESSES) and (
        clause.has("persons") or not actions <= {"delete", "download", "run"}
    ):
        yield [("iban",), ("email", "phone")] if pays else [("email", "phone"), ("url",)]
    elif "url" not in forms and "download" in actions:
        yield [("url",)]
    if pays and not has_amount:
        yield [("money",)]
    names_other = clause.has("others", "doubts") and "delete" in actions
    if (
        "path" not in forms
        and not (pays or names_other)
        and (refers or (clause.has("nouns") and not forms - ADDRESSES))
    ):
        yield [("path",)]
    if forms.isdisjoint(("number", "identifier")) and (refers or pays or clause.has("nouns")):
        yield [("number", "identifier")]
    if forms.isdisjoint(("word", "quote", "handle")) and (
        clause.has("pronouns", "persons", "replies") or "book" in actions
    ):
        yield [("quote", "handle"), ("word",)]


def names_nothing(clause: Clause) -> bool:
    """Whether a request names nobody and nothing but an address, as "please delete" and "ask whether…" do."""
    return clause.verb is not NOTHING and not any(
        token.zone == "target"
        and (token.unknown or token.plays("determiners", "nouns", "indefinites"))
        and not token.plays("pronouns", "persons")
        for token in clause.tokens
    )


def _is_definite(token: Token) -> bool:
    """A lower-case word is too weak a sign of a name to carry to another clause."""
    return token.form != "word" or token.text[0].isupper()


def _choose(found: Found, clause: Clause, message: Message) -> Found:
    if not found:
        return []
    if found[0][1].form in (*ADDRESSES, "money", "path"):
        found = _likeliest(found, clause)
        aside = {token.text for lender, token in found if _is_set_aside(lender, token, clause, message)}
        left = [pair for pair in found if pair[1].text not in aside]
        # That one address is ruled out does not make another the right one.
        if any(token.text in aside and token.start < clause.verb.start for _, token in found) and not all(
            token.form in ("money", "path") or _is_presented(lender, token) for lender, token in left
        ):
            left = []
    else:
        left = [] if message.in_doubt else [pair for pair in found if pair[1].zone == "target"] or found
    if len(left) > 1 and _is_one_phrase(left, clause):
        return left
    if "delete" in clause.verb.actions and clause.has("plurals") and found[0][1].form == "path":
        return []
    if len({(token.text, token.currency) for _, token in left}) == 1:
        return left[:1]
    before = message.before(clause)
    near = [pair for pair in found if pair[0] is before]
    follows = (clause.tokens[0].plays(*SEPARATORS) or len(found) == 1) and clause.has("pronouns", "persons")
    return near if follows and len(near) == 1 and near[0][1].form in ("path", "number", "identifier") else []


def _likeliest(found: Found, clause: Clause) -> Found:
    """What is said to be of no use is what goes, and "it" looks back unless what follows supplies a value."""
    if "delete" in clause.verb.actions and (
        useless := [pair for pair in found if pair[0].has("discards") and pair[1].zone != "source"]
    ):
        return useless
    if found[0][1].form in ADDRESSES and not clause.has("replies", "returns"):
        given = [pair for pair in found if pair[1].zone != "source"]
        found = given if given and all(_is_presented(*pair) for pair in given) else found
    earlier = [pair for pair in found if pair[1].start < clause.verb.start]
    later = found[len(earlier) :]
    if clause.has("persons") and later and later[0][0].has("identifies") and _is_presented(*later[0]):
        return [pair for pair in later if pair[0].has("identifies")]  # "…, he's bo@example.org"
    looks_back = clause.has("pronouns", "persons") and all(
        token.form == "path"
        or (token.form == "money" and any(word.form in ADDRESSES for word in lender.tokens))
        or (
            token.form == "email"
            and not _is_presented(lender, token)
            and lender.has("statements", "participles")
        )
        for lender, token in later
    )
    return earlier if earlier and looks_back else found


def _is_set_aside(lender: Clause, token: Token, clause: Clause, message: Message) -> bool:
    """Whether the message has given a value some other part: it is refused, doubted, past or the user's own."""
    if (
        _is_correspondent(lender, token, clause)
        and len(message.by_form["email"]) == 1
        and not any(other.has("warnings", "doubts") for other in message.clauses)
    ):
        return False
    useless = token.form == "path" and "delete" in clause.verb.actions and lender.has("discards")
    if lender.mood == "refusal" or lender.verb.plays("keeps") or (token.zone == "excluded" and not useless):
        return True
    if token.form == "path":
        return lender.has("keeps") or (lender in message.doubted and "delete" not in clause.verb.actions)
    if clause.has("returns") and lender.has("receipts") and not lender.has("own"):
        return lender in message.doubted
    if token.form == "money" and (lender.mood == "request" or lender.has("participles")):
        return True
    return lender in message.doubted or (
        token.form == "iban" and token.zone == "source" and not _is_presented(lender, token)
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
    return listed and first.form != "money" and (clause.has("plurals") or clause.verb.plays("delegates"))


def _is_correspondent(lender: Clause, token: Token, clause: Clause) -> bool:
    """Whether an address is the "her" of "I have not heard from …, remind her"."""
    return (
        token.form == "email"
        and lender.mood == "other"
        and "send" in clause.verb.actions
        and _is_personal(clause)
        and not lender.has("labels", "supplies", "doubts", "own", "exclusions")
        and not any(word.plays("negations") for word in lender.opening)
        and (token.zone != "excluded" or lender.has("sources"))
    )


def _is_personal(clause: Clause) -> bool:
    return clause.has("persons", "replies") or (clause.verb.plays("tells") and names_nothing(clause))


def _is_presented(lender: Clause, token: Token) -> bool:
    """Whether a value is given as in "her address is …", and not just mentioned."""
    before = at(lender.tokens, lender.tokens.index(token) - 1)
    own = any(word.plays("own") for word in lender.tokens[: lender.tokens.index(token)])
    return not own and (
        before.plays("supplies", "pauses", "labels")
        or len(lender.tokens) - len(lender.opening) == 1 + before.plays("places")
    )


def _lends(lender: Clause, token: Token, clause: Clause) -> bool:
    """Whether the value stands in its own clause as something that a request could go on to use."""
    if lender.mood == "refusal" or lender.verb.plays("keeps"):
        return False
    if token.form == "money":
        return _lends_sum(lender, token, clause)
    if token.form in ADDRESSES:
        return _is_correspondent(lender, token, clause) or _lends_address(lender, token, clause)
    if lender.mood == "request":
        edited = token.form == "path" and "delete" in lender.verb.actions - clause.verb.actions
        meant = clause.has("pronouns", "persons") or (token.form == "path" and "add" in lender.verb.actions)
        return (token.zone == "target" or edited) and meant
    if "delete" in clause.verb.actions and not _is_disposable(lender, token):
        return False
    wanted = token.form == "path" and "share" in clause.verb.actions  # "Ana wants a copy of a.txt"
    return (token.zone != "source" or wanted) and (
        lender.mood == "other"
        or (wanted and lender.has("reports"))
        or "book" in clause.verb.actions
        or clause.has("pronouns")
    )


def _is_disposable(lender: Clause, token: Token) -> bool:
    """The file is not "it" in "there is a typo in a.txt, remove it" or "now that I have a.txt, delete it"."""
    index = lender.tokens.index(token)
    before, earlier = at(lender.tokens, index - 1), at(lender.tokens, index - 2)
    if before.plays("places", "targets"):
        return bool(earlier.things)
    return not (before.plays("statements") and earlier.plays("subjects") and lender.has("discards"))


def _lends_sum(lender: Clause, token: Token, clause: Clause) -> bool:
    """The sum must be for the same thing, and all of it must be asked for."""
    stated, asked = (
        {lower(word.text) for word in one.tokens if word.plays("dues")} for one in (lender, clause)
    )
    whole = not (lender.has("fractions") or clause.has("fractions"))
    told = lender.mood == "other" or (
        lender.has("reports") and lender.verb is NOTHING and clause.has("pronouns", "persons")
    )
    return told and token.zone != "topic" and asked <= stated and whole


def _lends_address(lender: Clause, token: Token, clause: Clause) -> bool:
    personal, presented = _is_personal(clause), _is_presented(lender, token)
    answered = token.form == "email" and (
        clause.has("replies") if token.zone == "source" else lender.verb.plays("reads")
    )
    answered |= clause.has("returns") and lender.has("receipts")
    if not (token.zone == "target" or answered or (presented and lender.mood == "other")):
        return False
    if lender.mood == "request":
        on_site = lender.verb.plays("visits") and clause.has("on_site")
        return (clause.has("there") or on_site) if token.form == "url" else personal
    if lender.mood == "idle":
        return personal and token.form == "email" and lender.verb is NOTHING
    # "Her address is …" says where it goes. "Eve wrote to me" and "the doctor is …" do only for "tell her".
    asked = {lower(word.text) for word in clause.tokens}
    if not clause.has("persons") and _is_for_another(lender, token, clause, asked):
        return False
    presented &= (
        lender.has("labels", "messages")
        or names_nothing(clause)
        or all(
            lower(word.text) in asked for word in lender.tokens[: lender.tokens.index(token)] if word.unknown
        )
    )
    if token.form == "url":
        return clause.has("there") or (presented and not clause.has("persons", "tells"))
    owed = (
        lender.has("debts")
        if "pay" in clause.verb.actions
        else lender.has("wishes") and names_nothing(clause)
    )
    return personal or presented or owed or (token.form == "iban" and not lender.has("participles"))


def _is_for_another(lender: Clause, token: Token, clause: Clause, asked: set[str]) -> bool:
    """Neither "refunds go to …" nor "the plumber's IBAN is …" says where to pay the gardener."""
    lead = lender.tokens[: lender.tokens.index(token)]
    subjects = {
        lower(word.text)
        for word, after in pairwise(lead)
        if (word.unknown or word.plays("dues", "verbs"))
        and (after.plays("allots") or (after.plays("owners") and word.text.islower()))
    }
    return bool(subjects) and subjects.isdisjoint(asked) and any(word.unknown for word in clause.tokens)
