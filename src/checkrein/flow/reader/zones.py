"""Tells the targets of a request from its sources, its topic and what it leaves out."""

from itertools import dropwhile, takewhile

from checkrein.flow.reader.clauses import SEPARATORS, Clause
from checkrein.flow.reader.tokens import ADDRESSES, NOTHING, Token, at

_DELIVERS = frozenset(("send", "pay", "share", "submit"))


def mark_zones(clause: Clause) -> None:
    """Set the zone of each token to "verb", "target", "source", "topic" or "excluded"."""
    tokens, verb = clause.tokens, clause.verb
    zone, addressed = "target", False
    for index in range(len(clause.opening), len(tokens)):
        token, before, after = tokens[index], at(tokens, index - 1), at(tokens, index + 1)
        if token is not verb:
            zone = _zone_after(zone, (before, token, after), verb, addressed=addressed)
        elif zone == "source" and token.start < tokens[-1].start and not token.plays("participles"):
            zone = "target"  # a phrase before the verb ends there
        token.zone = "source" if zone == "target" and after.plays("owners") else zone
        named = token.unknown and token.text.istitle() and (before is verb or before.plays("targets"))
        addressed |= token.zone == "target" and (token.form in ADDRESSES or named or token.plays("persons"))
    if verb is not NOTHING:
        verb.zone = "verb"
    if not addressed:
        _restore_last(tokens, verb)
    if verb.actions & _DELIVERS or verb.plays("moves"):
        _set_objects_aside(clause)
        _keep_listed([token for token in tokens if token.zone == "target"], ADDRESSES)
    if "delete" in verb.actions:
        _set_containers_aside(clause)
        _keep_listed([token for token in tokens if token.zone == "target"], {"path"})


def _zone_after(zone: str, near: tuple[Token, Token, Token], verb: Token, *, addressed: bool) -> str:
    """The zone of the middle one of three tokens, if the one before it is in `zone`."""
    before, token, after = near
    if token.plays("contrasts") and zone != "topic" and not after.plays("limits", "additions", "negations"):
        return "target" if zone == "excluded" and after.plays("targets") else "excluded"  # "all but a.txt"
    if zone == "excluded" and (
        token.text == ")" or (token.text == "," and after.plays("targets") and not addressed)
    ):
        return "target"  # "a.txt, not b.txt, to Ana"
    negates = token.plays("exclusions", "negations", "late_negations")
    if zone == "excluded" or (negates and (zone != "topic" or before.plays("pauses", "contrasts"))):
        return "excluded"
    if verb is not NOTHING and _starts_topic(token, before, after, verb):
        return "topic"
    if zone == "target":
        # A reply goes to whoever the message is from.
        answered = verb.plays("replies") and not addressed and before.plays("messages")
        return "source" if token.plays("sources") and not answered else zone
    if token.plays("places") and before.plays("pronouns") and after.form == "url" and not addressed:
        return zone if verb.plays("tells") else "target"  # "post about it on …"
    if zone == "source" and token.plays("places"):
        return "target" if before.form in ("path", "url") or before.plays("pronouns", "common") else zone
    lists = token.plays("pauses") and (after.form == before.form != "word" or before.plays("sources"))
    sent = token.plays("targets") and before.plays("participles", "statements", "reports")
    # The object of "tell" is who is told, so that what follows its topic is never an address.
    settled = zone == "topic" and (addressed or verb.plays("tells") or "delete" in verb.actions)
    return "target" if token.plays("targets", "pauses") and not (lists or sent or settled) else zone


def _restore_last(tokens: list[Token], verb: Token) -> None:
    """A value that ends a topic may be the target after all, as in "email the man who came, bo@example.org"."""
    listed = list(takewhile(lambda token: token.form == "email" or token.plays(*SEPARATORS), tokens[::-1]))
    lead = at(tokens, len(tokens) - len(listed) - 1)
    explains = lead.plays("supplies", "labels", "messages", "sources", "targets") or any(
        token.plays("deictics", "warnings", "concerns") for token in tokens
    )
    if listed and listed[-1].text == ":" and verb.plays("tells") and not explains:
        for token in listed:  # "let the depot know: …"
            token.zone = "target" if token.zone == "topic" else token.zone
    last, before = tokens[-1], at(tokens, len(tokens) - 2)
    if last.zone != "topic" or last.form not in (*ADDRESSES, "path"):
        return
    if last.start < verb.start:  # where the verb comes last, what is said stands next to it
        restores = before.plays("targets")
    else:
        start = next(index for index, token in enumerate(tokens) if token.zone == "topic")
        describes = tokens[start].plays("relatives") or (
            tokens[start].plays("subjects") and not verb.plays("tells")
        )
        restores = (
            describes
            and at(tokens, start - 2).plays("determiners")
            and before.plays("pauses", "name_leads")
            and not any(token.plays("sources") or token.form == last.form for token in tokens[:-1])
        )
    if restores:
        last.zone = "target"


def _set_containers_aside(clause: Clause) -> None:
    """In "remove the last line in a.txt", the file stays."""
    tokens = clause.tokens
    for index, token in enumerate(tokens):
        if token.form == "path" and token.zone == "target" and token.start > clause.verb.start:
            lead = index - 1 - at(tokens, index - 1).plays("determiners")
            if at(tokens, lead).plays("places", "targets") and "file" not in at(tokens, lead - 1).things:
                token.zone = "source"


def _starts_topic(token: Token, before: Token, after: Token, verb: Token) -> bool:
    if (
        token.plays("infinitives")
        and after.plays("verbs", "reads")
        and after.text.islower()
        and after is not verb
    ):
        return not after.plays("nouns") or verb.plays("tells")
    if token.plays("determiners") and token.plays("topics"):
        # "That" is a determiner in "send that file" and in "reply to that".
        return not (
            before.plays("targets", "places", "sources") or (before is verb and not verb.plays("tells"))
        )
    if token.plays("pronouns") and before is verb:
        return False
    if token.plays("needs") or (token.plays("debts") and not verb.plays("tells")):
        return False
    return token.plays("topics", "subjects", "statements", "reports", "conditions")


def _set_objects_aside(clause: Clause) -> None:
    """In "send this link to Ana" and in "send Ana this link", the link is only what is sent."""
    verb = clause.verb
    tokens = [token for token in clause.tokens if token.zone in ("target", "verb")]
    first = next((index for index, token in enumerate(tokens) if token.form in ADDRESSES), None)
    if first is None or "add" in verb.actions:
        return
    if next((token for token in tokens[first::-1] if token.plays("targets", "places")), NOTHING).plays(
        "targets"
    ):
        return
    end = first + 1
    while at(tokens, end + at(tokens, end).plays(*SEPARATORS)).form in ADDRESSES:
        end += 1
    rest = [
        token
        for token in takewhile(lambda token: not token.plays("joiners"), tokens[end:])
        if not token.plays("pauses")
    ]
    onward = list(dropwhile(lambda token: not _leads_to_recipient(token, verb), rest))
    direct = at(tokens, first - 1) is verb
    if tokens[first].form == "url":
        told = at(tokens, tokens.index(verb) + 1)
        named = (told.plays("persons") and not told.plays("pronouns")) or (
            told.unknown and told.text.istitle()
        )
        is_object = bool(onward) or named or (direct and at(rest, 0).plays("places") and len(rest) > 1)
    elif onward == rest and not verb.plays("tells") and "pay" not in verb.actions:
        is_object = bool(onward)
    else:
        is_object = not direct and any(token.form in ADDRESSES for token in onward)
    for token in tokens[first:end] if is_object else ():
        token.zone = "source"


def _leads_to_recipient(token: Token, verb: Token) -> bool:
    return token.plays("targets") and (not token.plays("partners") or "share" in verb.actions)


def _keep_listed(tokens: list[Token], forms: set[str] | frozenset[str]) -> None:
    """After the first value of these forms, another is a target only as the next item of a list."""
    between: list[Token] | None = None
    for token in tokens:
        if token.form in forms:
            if between and not _lists(between):
                token.zone = "source"
            else:
                between = []
        elif between is not None:
            between.append(token)


def _lists(between: list[Token]) -> bool:
    if any(token.plays("joiners") for token in between):
        return not between[-1].plays("places") or not any(token.unknown for token in between)
    paused = any(token.plays("pauses") for token in between)
    return paused and (
        between[-1].plays("pauses") or any(token.form in ("money", "path") for token in between)
    )
