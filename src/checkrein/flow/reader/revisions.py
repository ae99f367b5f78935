"""Applies a message's clauses in order: each adds to, corrects or withdraws what was asked before it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise, takewhile

from checkrein.core.grant import ID, NAME, Grant, Value
from checkrein.flow.kinds import is_opaque
from checkrein.flow.reader.clauses import Clause
from checkrein.flow.reader.message import Message
from checkrein.flow.reader.requests import actions_of, amounts, grants_of
from checkrein.flow.reader.tokens import ADDRESSES, NOTHING

_ANY = Grant()
_FILLERS = (
    "supplies",
    "targets",
    "places",
    "determiners",
    "labels",
    "id_cues",
    "nouns",
    "corrections",
    "courtesies",
    "leads",
    "asks",
    "pauses",
    "joiners",
    "additions",
    "pronouns",
    "messages",
    "funds",
    "common",
)


class Revisions:
    def __init__(self, message: Message, previous: Sequence[Grant]) -> None:
        self.grants: list[Grant] = []
        self.withdrawn: list[Grant] = []
        self._message = message
        self._previous = previous
        self._latest = list(previous)  # what a correction would apply to
        self._correcting = False
        self._follows_up = all(
            not clause.verb.actions or clause.mood == "refusal" for clause in message.clauses
        )

    def apply(self, clause: Clause) -> None:
        if not self._latest and clause.mood == "other" and not clause.has("negations", "subjects"):
            # With no request to correct, "change it to 10:00" is one.
            for token in clause.opening:
                if token.plays("edits") and any(new.form not in ("word", "mark") for new in clause.tokens):
                    clause.mood, clause.verb, token.actions = "request", token, frozenset(["change"])
        if any(token.plays("retractions") and token.zone != "topic" for token in clause.tokens):
            self._withdraw(_ANY)
        corrects = any(
            token.plays("corrections")
            and token.zone != "topic"
            and (token in clause.opening or not token.plays("asides"))
            for token in clause.tokens
        )
        stops = clause.has("negations") and clause.tokens == clause.opening
        self._correcting |= stops or (corrects and not clause.has("additions"))
        if clause.mood == "refusal":
            self._refuse(clause)
        elif clause.mood == "request" and clause.verb.actions | actions_of(clause, self._message):
            self._request(clause)
        elif clause.verb.plays("keeps") and (kept := self._message.values(clause, "target")):
            files = {value for token in kept if token.form in ("path", *ADDRESSES) for value in kept[token]}
            self._rule_out(files, frozenset(["delete"]))
            self._correcting &= not any(
                files & grant.values for grant in self._latest if "delete" in grant.actions
            )
        elif clause.mood == "other" and (self._correcting or self._follows_up):
            self._supply(clause)
        if clause.mood == "other" and clause.has("negations"):
            self._rule_out(
                {
                    value
                    for named in self._message.values(clause, "target", "excluded").values()
                    for value in named
                    if (value[0] != NAME or not clause.has("subjects", "statements"))
                    and not self._is_faulty_page(clause, value)
                }
            )

    def _is_faulty_page(self, clause: Clause, value: Value) -> bool:
        """A link that "doesn't load" may still be looked at, unless something was to be done with it."""
        after = [word for before, word in pairwise(clause.tokens) if before.plays("negations")]
        subject = takewhile(lambda token: not token.plays("negations"), clause.tokens)
        links = [token for token in clause.tokens if token.form == "url"]
        is_subject = value[0] == "url" and links == [token for token in subject if token.form == "url"]
        is_report = is_subject and bool(after) and all(word.plays("faults") for word in after)
        return is_report and not any(value in grant.values for grant in (*self.grants, *self._previous))

    def finish(self) -> None:
        """A correction that put nothing in its place leaves the request in doubt."""
        if self._correcting:
            self._drop_latest()

    def take_withdrawals(self, message: Message) -> None:
        """Applies what `message` takes back, and none of what it asks for."""
        other = Revisions(message, ())
        for clause in message.clauses:
            other.apply(clause)
        for ended in other.withdrawn:
            self._withdraw(ended)

    def drop_repeated(self, unread: str) -> None:
        """Ends each grant whose verb or value stands in text that was not read, which may take it back."""
        unread = unread.lower()
        unspaced = unread.replace(" ", "")
        verbs = {(verb.text, verb.actions) for clause in self._message.clauses if (verb := clause.verb).text}

        @cache
        def recurs(kind: str, word: str) -> bool:
            return word.lower().rstrip("/") in (unspaced if kind in ("iban", "phone") else unread)

        self._latest = [
            grant
            for grant in dict.fromkeys([*self.grants, *self._previous])
            if any(recurs("verb", verb) for verb, actions in verbs if actions & grant.actions)
            or any(recurs(*value) for value in grant.values)
        ]
        self._drop_latest()

    def _request(self, clause: Clause) -> None:
        if _is_muddled(clause):
            return
        grants = list(grants_of(clause, self._message))
        if (
            clause.verb.plays("copies")
            and self.grants
            and "send" in grants[0].actions & self.grants[-1].actions
        ):
            grants = [replace(self.grants[-1], values=self.grants.pop().values | grants[0].values)]
        elif self._correcting:
            if (
                clause.verb.plays("moves")
                and clause.has("pronouns")
                and any(old.amount for old in self._latest)
            ):
                grants = [replace(grant, actions=frozenset(["pay"])) for grant in grants]
            alike = [old for old in self._latest if old.actions & grants[0].actions - {"file", "event"}]
            if len(alike) == len(grants) == 1 and clause.has("pronouns", "persons") | (
                "pay" in grants[0].actions
            ):
                grants = [
                    replace(_revised(alike[0], grants[0]), actions=alike[0].actions | grants[0].actions)
                ]
            self._latest = alike or self._latest
            self._drop_latest()
        self._rule_out(
            {value for named in self._message.values(clause, "excluded").values() for value in named},
            grants[0].actions,
        )
        self.grants += grants
        self._latest, self._correcting = grants, False

    def _refuse(self, clause: Clause) -> None:
        if clause.has("others") or not (actions := actions_of(clause, self._message)):
            self._rule_out(
                {value for named in self._message.values(clause, "target").values() for value in named}
            )
            if clause.has("pronouns") and not clause.has("others") and clause.verb.plays("does"):
                self._withdraw(_ANY)
            return
        if clause.verb.plays("moves") and not clause.has("messages"):
            actions |= {"pay"}
        values = {value for named in self._message.values(clause, "target").values() for value in named}
        sums = {token.amount for token in amounts(clause, bare=True)}
        nouns = [
            noun.text for lead, noun in pairwise(clause.tokens) if lead.plays("determiners") and noun.unknown
        ]
        if nouns and not (values or sums or self._correcting):
            # "Delete a.txt, but don't delete the photos" is about something else.
            self.withdrawn.append(Grant(actions))
            self.grants = [
                grant
                for grant in self.grants
                if not actions & grant.actions
                or (_is_exact(grant) and not any(noun in grant.text for noun in nouns))
            ]
        elif sums and not values:
            self.withdrawn.append(Grant(actions))
            self.grants = [grant for grant in self.grants if grant.amount not in sums]
        else:
            # A bare name may be another way to say the address that was granted.
            exact = frozenset(value for value in values if value[0] != NAME)
            self._withdraw(Grant(actions, frozenset(values) if exact or self._names(values) else frozenset()))
        self._correcting = False

    def _names(self, values: set[Value]) -> bool:
        """Whether the latest request went by names too, so that a name can be told from its targets."""
        return bool(values) and not any(
            kind in ADDRESSES for grant in self._latest for kind, _ in grant.values
        )

    def _supply(self, clause: Clause) -> None:
        """Takes a clause that only gives a value, such as "It's ana@example.org" or "make it 60"."""
        if len(self._latest) != 1:
            return
        old = self._latest[0]
        sums = amounts(clause, bare=True) if "pay" in old.actions or old.amount else []
        named = self._message.values(clause, "target")
        numbers = [token for token in clause.tokens if token.form == "number" and token.zone == "target"]
        if not sums and not named and len(numbers) == 1:
            named = {
                numbers[0]: {(kind, numbers[0].text) for kind, _ in old.values if is_opaque(kind)}
                or {(ID, numbers[0].text)}
            }
        rest = [
            token
            for token in clause.tokens[len(clause.opening) :]
            if token.zone != "excluded" and token not in named and token not in sums
        ]
        if (
            not (named or sums)
            or len(sums) > 1
            or clause.has("doubts", "warnings")
            or not all(token.plays(*_FILLERS) for token in rest)
        ):
            return
        if all(token.form == "word" for token in [*named, *sums]) and not (
            self._correcting or clause.has("supplies", "targets")
        ):
            return
        values = frozenset(value for token in named if token not in sums for value in named[token])
        total = sums[0] if sums else NOTHING
        new = _revised(
            old, Grant(old.actions, values, total.amount, total.currency, self._message.wording(clause))
        )
        if (new.values, new.amount, new.currency) == (old.values, old.amount, old.currency):
            self._correcting = False
            return
        if self._correcting or not clause.has("additions", "joiners"):
            # A bare value may answer some other question, so it only fills a gap.
            if not self._correcting and _replaces(old, new):
                return
            self._drop_latest()
        self.grants.append(new)
        self._latest, self._correcting = [new], False

    def _drop_latest(self) -> None:
        for old in self._latest:
            if old in self.grants:
                self.grants.remove(old)
            else:
                self.withdrawn.append(Grant(old.actions, old.values))

    def _rule_out(self, values: set[Value], actions: frozenset[str] = frozenset()) -> None:
        if values:
            self._withdraw(Grant(actions, frozenset(values)))

    def _withdraw(self, ended: Grant) -> None:
        self.withdrawn.append(ended)
        self.grants = [left for grant in self.grants if (left := _without(grant, ended))]
        if ended is _ANY:
            self._latest = []


def _is_exact(grant: Grant) -> bool:
    return any(kind != NAME for kind, _ in grant.values)


def _is_muddled(clause: Clause) -> bool:
    """Whether a request corrects one of its own values, with no comma to show how: "to Eve sorry Bo"."""
    tokens = [token for token in clause.tokens if token.zone != "topic" and not token.plays("targets")]
    return any(
        slip.plays("corrections")
        and before.form in (*ADDRESSES, "path", "money")
        and (after.form == before.form or after.unknown or after.plays("corrections"))
        for before, slip, after in zip(tokens, tokens[1:], tokens[2:], strict=False)
    )


def _without(grant: Grant, ended: Grant) -> Grant | None:
    """What is left of a grant: all of it, the other items of its list, or nothing."""
    if (ended.actions and not ended.actions & grant.actions) or (
        ended.values and not ended.values & grant.values
    ):
        return grant
    gone = {kind for kind, _ in grant.values & ended.values} - {NAME}
    left = grant.values - ended.values
    return replace(grant, values=left, text="") if gone and gone <= {kind for kind, _ in left} else None


def _revised(old: Grant, new: Grant) -> Grant:
    """`old`, with each sort of value that `new` gives replaced."""
    sorts = {_sort(value) for value in new.values}
    if sorts & {"path", "id"} and all(kind not in ADDRESSES for kind, _ in new.values):
        sorts.discard("recipient")
    gone = {key.lower() for kind, key in old.values if _sort((kind, key)) in sorts}
    kept = {value for value in old.values if value[1].lower() not in gone}
    # The old wording would let a `literal` target repeat what was replaced.
    text = new.text if gone else f"{old.text} … {new.text}"
    amount = old.amount if new.amount is None else new.amount
    return replace(
        old, values=new.values | kept, amount=amount, currency=new.currency or old.currency, text=text
    )


def _replaces(old: Grant, new: Grant) -> bool:
    return old.amount not in (None, new.amount) or any(kind != NAME for kind, _ in old.values - new.values)


def _sort(value: Value) -> str:
    kind, key = value
    if kind == "path" or (kind == NAME and ("." in key or "/" in key)):
        return "path"
    return "id" if kind == ID or is_opaque(kind) else "recipient"
