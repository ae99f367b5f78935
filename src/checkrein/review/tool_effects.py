"""What a tool does, going by its name, its description and its arguments. These guesses lean towards asking."""

import re
from typing import Literal, NamedTuple

from checkrein.parse.tool_names import is_acting, says_read, side_effect, words_of
from checkrein.review.tool_arguments import Arguments, money_word

_COMPUTING = {"think", "thinking", "sequentialthinking", "calculate", "calculator", "compute", "reflect"}
_LOOKING = {"check", "count", "inspect", "retrieve", "estimate", "compare", "look"}
_TURNING = {"and", "or", "then", "in", "out", "off"}  # `search_and_frob`, `check_in`
_HANDING = {"transfer", "escalate", "handoff", "handover", "hand", "route", "connect"}
_STAFF = {"human", "agent", "operator", "representative", "specialist", "staff", "supervisor"}
_GIVING = {"send", "issue", "give", "grant", "apply", "offer", "credit", "top", "topup", "deposit", "wire"}
_MONEY = {"balance", "credit", "funds", "money", "payment"}
_SENTENCE_END = re.compile(r"[.!\n]\s|\n")
_LEAD = re.compile(r"\A\s*(?:(?:use )?(?:this|the) (?:tool|function)(?: to| will)?|(?:a )?tool to)\s+", re.I)


class Guess(NamedTuple):
    """A tool that `computes` touches nothing, and one that `hands_over` passes the conversation to staff."""

    effect: Literal["read", "write", "spend", "destroy"]
    intent: str | None = None
    computes: bool = False
    hands_over: bool = False


def guess_effect(name: str, description: str | None, arguments: Arguments) -> Guess:
    words = words_of(name.rpartition("__")[2])
    said = _verbs(description or "")
    acting = [verb for verb in said if is_acting(verb) and not (verb == "download" and says_read(name))]
    if _HANDING.intersection(words[:2]) and _STAFF.intersection(word.removesuffix("s") for word in words):
        if not arguments.amount():
            return Guess("write", hands_over=True)
    elif not (acting or arguments.can_act()):
        named = not any(map(is_acting, words)) and _TURNING.isdisjoint(words)
        if named and _COMPUTING.intersection(words[:2]):
            return Guess("read", computes=True)
        # A query in another language may write, and nothing would judge it.
        is_judged = "query" in (*words, *said[:1]) and "sql" in arguments.targets(name).values()
        if says_read(name) or (named and (is_judged or any(map(_only_looks, [*words[:1], *said[:1]])))):
            return Guess("read")
    is_named = any(map(is_acting, words)) and not says_read(name)
    effect, intent = side_effect(name if is_named else " ".join(acting))
    amount = arguments.amount()
    if effect == "write" and amount and money_word(amount) == "amount" and _GIVING.intersection(words[:2]):
        return Guess("spend", "pay")
    # To change how an order is paid, or to transfer a ticket, moves no sum.
    may_not_pay = intent == "change" or ("transfer" in words[:-1] and _MONEY.isdisjoint(words))
    if effect == "spend" and may_not_pay and arguments.seen and not amount:
        return Guess("write", "change")
    return Guess(effect, intent)


def _only_looks(verb: str) -> bool:
    return verb in _LOOKING or verb == "returns" or says_read(verb)


def _verbs(description: str) -> list[str]:
    """The word that opens a description, and those after an "and" or a "then" in its first sentence."""
    words = words_of(_SENTENCE_END.split(_LEAD.sub("", description[:400]))[0])
    joined = [
        word
        for before, word, after in zip(words, words[1:], words[2:], strict=False)
        if before in ("and", "then") and after in ("it", "them", "the", "a", "an", "all", "its", "their")
    ]
    return [*map(_stem, words[:1]), *(_stem(word) for word in joined if not word.startswith("return"))]


def _stem(verb: str) -> str:
    """ "Sends" gives `send`. "Returns" stays, since it tells of a result, where "Return" may tell of goods."""
    stems = (verb.removesuffix("s"), verb.removesuffix("es"), re.sub("ies$", "y", verb))
    known = (stem for stem in stems if is_acting(stem) or _only_looks(stem))
    return "returns" if verb in ("return", "returns") else next(known, verb)
