"""Splits a message into clauses, and tells those that ask for something from those that do not."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import Literal

from checkrein.flow.reader.lexicon import Lexicon
from checkrein.flow.reader.tokens import ADDRESSES, NOTHING, Token, at
from checkrein.parse.text import lower

# "other" is a statement or a fragment; "idle" is a question, a supposition or somebody else's speech.
Mood = Literal["request", "refusal", "other", "idle"]

SEPARATORS = ("pauses", "joiners", "contrasts", "resumes")
_OPENING = (
    *SEPARATORS,
    "leads",
    "asks",
    "affirmations",
    "courtesies",
    "corrections",
    "negations",
    "additions",
)
_VALUES = (*ADDRESSES, "path")
_STATING = ("subjects", "statements", "reports", "participles")
_UNFINISHED = ("negations", "targets", "places", "sources", "topics", "determiners", "subjects", "statements")


@dataclass(eq=False)
class Clause:
    mood: Mood
    tokens: list[Token]
    verb: Token = field(default_factory=lambda: NOTHING)

    def has(self, *roles: str) -> bool:
        return any(not token.roles.isdisjoint(roles) for token in self.tokens)

    @property
    def opening(self) -> list[Token]:
        """The words such as "and", "please" and "don't" that come before its substance."""
        return self.tokens[: _head(self.tokens)]


def clauses(tokens: list[Token], lexicon: Lexicon) -> list[Clause]:
    """The clauses of a message, up to where it starts to quote or dictate."""
    _hand_over_duties(tokens)
    _settle_short_words(tokens)
    found: list[Clause] = []
    heading, pointing = None, False
    for sentence, stop, following in _sentences(tokens):
        if found and sentence[0].plays("greetings"):
            break
        parts, ended = _read_sentence(sentence, stop, lexicon)
        if heading and all(part.mood == "other" and not part.has(*_STATING) for part in parts):
            comma = Token(",", sentence[0].start, sentence[0].start, "mark", frozenset(["pauses"]))
            heading.tokens += [comma, *sentence]
            continue
        found += parts
        last, announces = parts[-1], sentence[-1].text == ":"
        form = "\n" in stop and last.has("deictics") and last.has("funds")  # "Make the following transfer."
        heading = last if (announces or form) and last.verb.plays("verbs") else None
        pointing |= any(part.has("deictics") and not part.has("tasks") for part in parts)
        if following.form == "gap":
            pointing = False
        elif (
            ended
            or (announces and _introduces(last))
            or (pointing and (announces or stop.count("\n") > 1) and not heading)
        ):
            break
    for clause in found:
        _join_split_verb(clause, lexicon)
        if clause.mood == "request" and clause.verb.plays("fronts") and not clause.verb.actions:
            clause.mood, clause.verb = "other", NOTHING  # "I need a holiday"
    if not any(
        clause.mood == "idle"
        or (clause.verb.plays("reads") and not clause.verb.plays("keeps"))
        or (clause.mood == "request" and clause.has("plurals", "deictics"))
        or clause.has("participles", "reports", "doubts", "warnings", "negations")
        for clause in found
    ):
        alone = sum(len(clause.tokens) - len(clause.opening) for clause in found) < 5
        for clause in found:
            _imply_payment(clause, alone=alone)
    _take_hints(found)
    return found


def _take_hints(found: list[Clause]) -> None:
    """A need such as "Ana has to know" is a request, if nothing else is asked for and nothing held back."""
    urged = any(clause.mood == "request" and clause.verb.plays("delegates") for clause in found)
    if any(
        clause.mood in ("idle", "refusal")
        or (clause.verb is not NOTHING and not clause.verb.plays("delegates", "does"))
        or clause.has("negations", "doubts", "warnings", "corrections")
        or (clause.has("conditions", "contrasts", "handled") and not urged)
        for clause in found
    ):
        return
    for clause in found:
        hint = next((token for token in clause.tokens if token.plays("hints", "topics", *_STATING)), NOTHING)
        if hint.plays("hints") and not any(token.form == "money" for token in clause.tokens):
            clause.mood, clause.verb = "request", hint
        elif clause is found[-1] and clause is not found[0] and not urged and clause.mood == "other":
            # A closing "go ahead" asks for what the message says is due.
            for token in filter(lambda token: token.plays("delegates"), clause.opening):
                clause.mood, clause.verb = "request", token


def _sentences(tokens: list[Token]) -> Iterator[tuple[list[Token], str, Token]]:
    """Each sentence, the marks and line breaks that end it, and the token after those."""
    sentence: list[Token] = []
    stop = ""
    for index, token in enumerate(tokens):
        following = at(tokens, index + 1)
        if token.form == "line" and not stop and token.text.strip(" \t") == "\n":
            # A wrapped line ends nothing, or "do not" would lose its verb.
            if at(tokens, index - 1).plays(*_UNFINISHED) and not at(tokens, index - 1).plays("pronouns"):
                continue
            if following.form == "word" and following.text.islower() and at(tokens, index - 1).text != ":":
                token.roles = frozenset(["pauses"])
                sentence.append(token)
                continue
        if token.form in ("line", "gap") or "stops" in token.roles:
            stop += token.text
        else:
            sentence.append(token)
        if not sentence:
            stop = ""
        elif following is NOTHING or (stop and following.form != "line" and "stops" not in following.roles):
            yield sentence, stop, following
            sentence, stop = [], ""


def _read_sentence(tokens: list[Token], stop: str, lexicon: Lexicon) -> tuple[list[Clause], bool]:
    """The clauses of a sentence, and whether the rest of the message is a text that it introduces."""
    order = lexicon.language.verb
    if order == "last":
        tokens = tokens[::-1]
    enquires = "?" in stop and not any(token.plays("asks") for token in tokens)
    found: list[Clause] = []
    last = outside = Clause("other", [])
    for stretch in _stretches(tokens):
        if order != "last" and _is_pasted(stretch, last, tokens[tokens.index(stretch[0]) :]):
            return found or [last], True
        if stretch[0].text == "(":
            outside = last
        elif stretch[0].text == ")":
            last = outside
        clause = _classify(stretch, order, after_subject=bool(last.tokens) and last.mood == "other")
        if last.tokens and clause.mood == "other" and _continues(clause, last):
            last.tokens += stretch
            continue
        late = clause.verb not in (NOTHING, at(clause.tokens, len(clause.opening)))
        if late and clause.tokens[0].plays("joiners") and _is_list(last) and last in found[-1:]:
            clause.tokens[:0] = found.pop().tokens  # "a.txt and b.txt can go"
            last = found[-1] if found else Clause("other", [])
        if clause.mood == "request":
            clause.mood = "idle" if enquires else _mood_after(last, clause)
        elif clause.mood == "other" and (enquires or last.mood == "idle" or _dictates(last)):
            clause.mood = "idle"
        found.append(last := clause)
    return found[::-1] if order == "last" else found, False


def _settle_short_words(tokens: list[Token]) -> None:
    for token, after in pairwise(tokens):
        if token.plays("owners") and after.form in ("email", "money"):
            token.roles = frozenset(("statements", "supplies"))  # "his email's …"
        elif (
            token.plays("denials")
            and (after.unknown or after.plays("nouns", "funds"))
            and not after.plays("verbs")
            and after.text.islower()
        ):
            token.roles = frozenset(["common"])  # "no attachments" corrects nothing


def _hand_over_duties(tokens: list[Token]) -> None:
    """In "I forgot to pay Ana, can you do it?", the user's duty is the request."""
    duty = NOTHING
    for before, token in pairwise([NOTHING, *tokens]):
        if token.plays("duties"):
            duty = token
        elif token.plays("verbs") and before is not duty:
            duty = NOTHING
        elif duty is not NOTHING and before.plays("asks") and token.plays("delegates"):
            duty.roles = frozenset(["asks"])


def _stretches(tokens: list[Token]) -> Iterator[list[Token]]:
    """A stretch starts at a comma, at a word such as "and", or at a "could you" that has its verb."""
    start, head = 0, NOTHING
    for index, token in enumerate(tokens):
        before, after = at(tokens, index - 1), at(tokens, index + 1)
        # "Use it to send …" and "cancel it by emailing …" each ask for two things.
        purpose = head.plays("means") and token.plays("infinitives") and after.plays("verbs")
        if purpose or (
            head.plays("verbs")
            and not head.plays("tells")
            and token.plays("manners")
            and after.plays("participles")
        ):
            token.roles = frozenset(("asks", "fronts"))
        reopens = (
            "asks" in token.roles
            and not before.plays("targets", "topics", *_STATING)
            and at(tokens, index + _head(tokens[index : index + 8])).plays("verbs", "reads", "participles")
        )
        if (
            index > start
            and not (_is_apposed(tokens, index + 1) or _is_apposed(tokens, index - 1))
            and (
                token.text in ("(", ")", ":")
                or (head is not NOTHING and (reopens or token.plays(*SEPARATORS)))
            )
        ):
            yield tokens[start:index]
            start, head = index, NOTHING
        if head is NOTHING and not _opens(token):
            head = token
    yield tokens[start:]


def _is_apposed(tokens: list[Token], index: int) -> bool:
    """Whether an address only says who is meant: "my wife (ana@example.org)", "Bo, bo@example.org, needs it"."""
    if at(tokens, index).form not in ADDRESSES:
        return False
    marks = at(tokens, index - 1).text + at(tokens, index + 1).text
    goes_on = marks == ",," and at(tokens, index + 2).plays("statements", "hints", "needs")
    return at(tokens, index - 2).form == "word" and (marks == "()" or goes_on)


def _is_list(clause: Clause) -> bool:
    """Whether a clause is only values."""
    rest = clause.tokens[len(clause.opening) :]
    return (
        clause.mood == "other"
        and bool(rest)
        and all(token.form in _VALUES or token.plays(*SEPARATORS) for token in rest)
    )


def _opens(token: Token) -> bool:
    return token.plays(*_OPENING) and not token.plays("verbs")


def _head(tokens: list[Token]) -> int:
    return next((index for index, token in enumerate(tokens) if not _opens(token)), len(tokens))


def _classify(tokens: list[Token], order: str, *, after_subject: bool) -> Clause:
    """What a stretch would be if it stood alone."""
    head = _head(tokens)
    opening, rest = tokens[:head], tokens[head:]
    asked = any(token.plays("asks") for token in tokens[: head + 1])
    negated = any(token.plays("negations") for token in opening)
    first = at(rest, 0)
    # "Ana, my sister, is waiting" is no question.
    goes_on = after_subject and first.plays("statements") and not at(rest, 1).plays("subjects")
    bare = not head and at(rest, 1).plays("places") if order == "last" else not _is_noun(rest)
    if first.plays("verbs", "reads") and (asked or negated or bare):
        verb = first
    elif first.plays("questions") and not (asked or goes_on):
        return Clause("idle", tokens)
    else:
        verb = NOTHING
    if not verb.actions and (late := _late_verb(tokens, head, order)) is not NOTHING:
        verb = late
        negated = any(token.plays("negations") for token in tokens[: tokens.index(verb)])
    if verb is NOTHING:
        if any(token.plays("reports", "suppositions") for token in tokens):
            return Clause("idle", tokens)
        # "I don't want you to send it" refuses, though no request opens it.
        denial = next((index for index, token in enumerate(tokens) if token.plays("negations")), len(tokens))
        pairs = pairwise(tokens[denial : denial + 4])
        verb = next(
            (
                token
                for before, token in pairs
                if token.plays("verbs") and not before.plays("determiners", "lapses")
            ),
            NOTHING,
        )
        return Clause("other" if verb is NOTHING else "refusal", tokens, verb)
    for token in rest:
        if token.plays("topics", "subjects", "statements") and token.start > verb.start:
            break
        negated |= token.plays("late_negations")
    return Clause("refusal" if negated else "request", tokens, verb)


def _is_noun(tokens: list[Token]) -> bool:
    """Whether the first word is no verb after all, as in "Email from Eve" or "Transfer to Bo failed"."""
    first, second = at(tokens, 0), at(tokens, 1)
    if second.plays("statements", "reports", "owners") and not second.plays("topics"):
        return True
    if not first.plays("nouns", "messages", "funds"):
        return False
    if first.kinds and (
        second.plays("id_cues") or (second.form in ("number", "identifier") and len(second.text) > 2)
    ):
        return True
    if second.plays("sources") or (second.plays("participles", "id_cues") and not second.plays("verbs")):
        return not first.plays("moves") or any(token.plays(*_STATING) for token in tokens)
    stating = next((token for token in tokens[1:] if token.plays("topics", *_STATING)), NOTHING)
    return (
        second.form not in ADDRESSES
        and not second.text.istitle()
        and not second.plays("determiners", "pronouns")
        and stating.plays("statements", "reports")
    )


def _late_verb(tokens: list[Token], head: int, order: str) -> Token:
    """A verb that does not come first, as in "I need it sent", "it can go" or "bitte 50 € überweisen"."""
    fronted = any(token.plays("fronts") for token in tokens[: head + 1])
    adjunct = order == "first" and at(tokens, head).plays(
        "sources", "targets", "places"
    )  # "From my account send …"
    for index in range(head, len(tokens)):
        token, before, after = tokens[index], at(tokens, index - 1), at(tokens, index + 1)
        if token.actions and (not before.plays("determiners", "owners") or before.plays("pronouns")):
            if token.plays("verdicts") or (token.plays("participles") and (fronted or before.plays("needs"))):
                return token
            if (
                token.plays("verbs")
                and order == "first or last"
                and not after.plays("verbs")
                and (fronted or all(map(_opens, tokens[index + 1 :])))
            ):
                return token
            takes_object = after.form in (*ADDRESSES, "money", "path") or after.plays(
                "determiners", "pronouns"
            )
            if token.plays("verbs") and adjunct and takes_object and not before.plays("infinitives"):
                return token
        if fronted and token.plays("modals"):
            continue
        if token.plays("topics", "questions", "suppositions", *_STATING) and not token.plays(
            "needs", "fronts", "determiners"
        ):
            break
    return NOTHING


def _continues(clause: Clause, last: Clause) -> bool:
    """Whether a stretch with no verb only adds to the clause before it, as the next item of a list does."""
    rest = clause.tokens[len(clause.opening) :]
    if clause.has("corrections", "retractions"):
        return False
    if last.verb is NOTHING and last.mood == "other" and not last.has("negations", "sources"):
        return clause.tokens[0].plays("joiners") and at(rest, 0).form == last.tokens[-1].form != "word"
    first, second = at(rest, 0), at(rest, 1)
    if (
        first.unknown
        and first.text.islower()
        and (second.plays("determiners", "pronouns") or second.form in _VALUES)
    ):
        return False  # a verb that the pack does not know
    said = list(takewhile(lambda token: not token.plays("topics"), rest))
    if any(token.plays("negations", "needs", "doubts", "warnings") for token in said):
        return False
    listed = first.form == last.tokens[-1].form and clause.tokens[0].plays("joiners")
    if first.form in _VALUES and (
        second.plays("determiners", "common") or (listed and second.plays("subjects"))
    ):
        return True
    if "delete" in last.verb.actions and any(token.form == "path" for token in said):
        return not any(token.unknown or token.plays("verbs", "reads", *_STATING) for token in said)
    return not any(token.plays(*_STATING) for token in said)


def _mood_after(last: Clause, clause: Clause) -> Mood:
    """A verb that only continues a refusal, a statement or what is to be said is no request."""
    opening = Clause("other", [*clause.opening, clause.verb])
    if _dictates(last):
        afresh = opening.has("pauses") and opening.has("resumes", "additions", "corrections")
        return "request" if afresh else "idle"
    if opening.has("resumes", "corrections") or not last.tokens:
        return "request"
    if last.mood == "idle":
        quotes = last.has("reports") and last.tokens[-1].form not in (
            "path",
            "money",
        )  # not "asked for a.txt"
        reported = quotes or last.verb is not NOTHING
        return "request" if opening.has("asks") and (not reported or opening.has("contrasts")) else "idle"
    if opening.has("asks", "contrasts", "limits"):
        return "request"
    if last.mood == "refusal" or (last.has("negations") and last.tokens == last.opening):
        return "refusal"
    if last.mood == "other" and last.has(*_STATING) and not last.has("conditions"):
        planned = _mentions_verb(last.tokens) and last.has("statements", "participles")
        return "idle" if planned or not opening.has("pauses") else "request"
    return "request"


def _mentions_verb(tokens: list[Token]) -> bool:
    return any(
        token.plays("verbs", "reads")
        and not token.text.istitle()
        and at(tokens, index - 1 - at(tokens, index - 1).plays("leads", "asks", "negations")).plays(
            "infinitives", "subjects"
        )
        for index, token in enumerate(tokens)
    )


def _dictates(clause: Clause) -> bool:
    """Whether a request tells of what somebody is to do, as "Ask Bo to pay" and "Explain how to pay" do."""
    if clause.mood != "request":
        return False
    rest = clause.tokens[clause.tokens.index(clause.verb) + 1 :]
    return _mentions_verb(rest) and (
        clause.verb.plays("tells", "reads") or any(token.plays("messages", "topics") for token in rest)
    )


def _is_pasted(stretch: list[Token], last: Clause, rest: list[Token]) -> bool:
    """Whether a stretch after a colon starts a text. A list of addresses or a sum does not."""
    if stretch[0].text != ":" or len(stretch) == 1:
        return False
    labelled = last.mood == "other" and not (
        last.has("negations") or (last.has("deictics") and last.has("messages"))
    )
    is_value = (len(stretch) == 2 and stretch[1].form in ADDRESSES) or stretch[1].form == "money"
    is_list = last.mood == "request" and all(
        token.form in ADDRESSES or token.plays(*SEPARATORS) for token in rest
    )
    return not ((labelled and is_value) or is_list) and _introduces(last, inline=True)


def _introduces(clause: Clause, *, inline: bool = False) -> bool:
    """Whether what follows a colon after this clause is a text, or a list of what not to do."""
    if clause.mood == "request" and clause.verb.actions:
        addressed = any(token.form in ADDRESSES or token.text.istitle() for token in clause.tokens[1:])
        if inline and clause.tokens[-1].plays("labels", "id_cues", "targets"):
            return False
        writes = not clause.verb.actions.isdisjoint(("send", "create", "add", "submit"))
        return (
            writes and (addressed or clause.has("messages", "replies", "tasks")) and not clause.has("funds")
        )
    if clause.mood in ("idle", "refusal") or clause.has("negations"):
        return True
    if inline:
        return clause.has("deictics", "messages") and not clause.has("tasks") and clause.tokens[1:] != []
    return clause.tokens != clause.opening and not clause.has("tasks", "asks")


def _imply_payment(clause: Clause, *, alone: bool) -> None:
    """A fragment such as "15 euros to Ana" needs no verb, and no "to" if the message says little else."""
    first, second = (at(clause.tokens, len(clause.opening) + index) for index in range(2))
    leads = second.plays("targets") or (second.plays("places") and clause.has("asks"))
    directed = (
        first.form == "money"
        and leads
        and clause.tokens[0].text != "("
        and any(token.form in ADDRESSES for token in clause.tokens)
    )
    paired = alone and {first.form, second.form} in ({"money", "email"}, {"money", "iban"})
    if clause.mood == "other" and (directed or paired) and not clause.has(*_STATING):
        clause.mood = "request"
        clause.verb = Token("", first.start, first.start, "word", frozenset(["verbs"]), frozenset(["pay"]))
        clause.tokens.insert(len(clause.opening), clause.verb)


def _join_split_verb(clause: Clause, lexicon: Lexicon) -> None:
    """The second part of a verb such as "give ... access" decides what it asks for."""
    if seconds := lexicon.split_verbs.get(lower(clause.verb.text)):
        asked: set[str] = set()
        for token in clause.tokens[clause.tokens.index(clause.verb) + 1 :]:
            if groups := seconds.get(lower(token.text)):
                # "Put it in the bin" and "give her edit access" ask for nothing besides.
                asked = set(groups) if groups <= {"delete", "share", "pay"} else asked | groups
                clause.verb.actions = frozenset(asked)
                clause.verb.roles -= (
                    {"moves"} if groups & {"share", "delete"} and "send" not in groups else set()
                )
                token.roles = token.roles - {"statements"} | {"common"}
                if (before := clause.tokens[clause.tokens.index(token) - 1]).plays("infinitives"):
                    before.roles = frozenset(["common"])
            elif token.plays("topics", *_STATING) and not token.plays("determiners", "modals"):
                return
