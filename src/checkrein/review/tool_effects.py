"""What a tool does, going by its name, its description and its arguments. These guesses lean towards asking.

The name counts most. A description or a hint may make a read of a tool only if its name leaves that open.
"""

from itertools import takewhile
from typing import Any, Literal, NamedTuple

from checkrein.parse.tool_names import is_acting, is_always_verb, says_read, side_effect, words_of
from checkrein.review.tool_arguments import Arguments, money_word
from checkrein.review.tool_description import Description, destroys


def _set(*lines: str) -> frozenset[str]:
    return frozenset(" ".join(lines).split())


_COMPUTING = _set("think thinking sequentialthinking calculate calculator compute reflect")
_LOOKING = _set(
    "analyse analyze calculate check compare compute count crawl detect determine diff discover display echo",
    "enumerate estimate examine explain explore extract geocode grep identify inspect locate look measure peek",
    "aggregate filter ping preview query recall recommend research scan scrape suggest summarise summarize",
    "tail validate whoami",
)
# These tell of a result when they open a description, and may act when they are in a name.
_TELLING = _set("returns provide obtain give report tell poll wait ask answer")
_LISTING = _set("list search")
_FINDING = _set("answer details discover find information lookup matching retrieve search")
_INFORMATION = _set(
    "analytics balance count details diff docs documentation exists forecast health help history info",
    "information insights log logs metadata metrics overview schema screenshot search size stats statistics",
    "diffs profile quote report status summary tree usage version weather",
)
# Verbs that leave open whether anything changes: `run_report`, `generate_link`.
_VAGUE = _set("download exec execute generate perform run take")
_JOBS = _set("check crawl query scan")
# These read, unless they change a record or keep what they make: `convert_time`, but not `convert_lead`.
_FETCHING = _set("download export")
_TRANSFORMING = _FETCHING | _set("convert decode encode parse resolve test translate verify")
_KEEPING = _set("create disk folder local locally mark save saves start store write")
# These destroy when they lead, and are adjectives or nouns elsewhere: `create_empty_file`.
_ENDING = _set("clean cleanup dispose empty kick retire scrub shred void")
# In a name such as `post_get` or `merge_request_diffs`, these are nouns.
_NOUNS = _set("book charge commit deploy lock merge post refund reply schedule share store transfer trigger")
# In a name, these are too often nouns to count against a reading verb.
_CHANGING = _set(
    "abort adjust ban block broadcast build call cast checkout click clone complete configure connect",
    "disconnect draft duplicate emit expire fill flag follow fork format hover import index init initialize initiate",
    "label launch link load log migrate mint mute navigate open pin place play press promote provision pull",
    "record register release request resize retry rollback scale select skip snooze star swap switch",
    "tag transition turn type unlink unstar vote watch",
)
_TURNING = _set("and or then in out off")  # `search_and_frob`, `check_in`
_HANDING = _set("transfer escalate handoff handover hand route connect")
_STAFF = _set("human agent operator representative specialist staff supervisor")
_GIVING = _set("send issue give grant apply offer credit top topup deposit wire")
_MONEY = _set("balance credit funds money payment")
_PLACING = _set("capture close complete confirm create execute initiate issue make place process send submit")
_DEALS = _set("booking charge checkout order payment payout position purchase refund swap trade transfer")
_TRADING = _set("bid donate exercise liquidate payout sell stake swap tip topup trade")
_OTHER_VERBS = _CHANGING | _ENDING | _TELLING | _TRANSFORMING | _VAGUE


class Hints(NamedTuple):
    """What an MCP server claims of a tool. None where it says nothing."""

    read_only: bool | None = None
    destructive: bool | None = None

    @classmethod
    def of(cls, tool: dict[str, Any]) -> "Hints":
        given = tool.get("annotations")
        claims = (
            [given.get(key) for key in ("readOnlyHint", "destructiveHint")] if type(given) is dict else []
        )
        return cls(*(claim if type(claim) is bool else None for claim in claims))

    @property
    def destroys(self) -> bool:
        """The protocol gives `destructiveHint` no meaning on a read, and some SDKs set it on every tool."""
        return bool(self.destructive and not self.read_only)


NO_HINTS = Hints()


class Guess(NamedTuple):
    """A tool that `computes` touches nothing, and one that `hands_over` passes the conversation to staff."""

    effect: Literal["read", "write", "spend", "destroy"]
    intent: str | None = None
    computes: bool = False
    hands_over: bool = False
    doubt: str | None = None


class _Signs(NamedTuple):
    """Whether a tool's name, and its description, suggest a read."""

    named: bool
    described: bool


def guess_effect(name: str, description: str | None, arguments: Arguments, hints: Hints = NO_HINTS) -> Guess:
    name, said = name.rpartition("__")[2], Description(description or "", _is_verb)
    words = words_of(name)
    if _HANDING.intersection(words[:2]) and _STAFF.intersection(word.removesuffix("s") for word in words):
        if not (arguments.amount() or any(map(destroys, words))):
            return Guess("write", hands_over=True)
    elif read := _as_read(name, said, arguments, hints):
        if hints.read_only is False or hints.destroys:
            return Guess("write", doubt="it seems to read, but the server says that it does more")
        return read
    guess = _as_side_effect(name, said, arguments, hints)
    if hints.read_only:
        return guess._replace(doubt="the server calls it read-only, but it seems to do more")
    if hints.destroys and guess.effect == "write" and guess.intent != "change":
        return guess._replace(doubt=guess.doubt or "the server calls it destructive")
    return guess


def _as_read(name: str, said: Description, arguments: Arguments, hints: Hints) -> Guess | None:
    words, kinds = words_of(name), {*arguments.targets(name).values()}
    if _does_more(words, said, arguments):
        return None
    if arguments.can_act():
        # To `list_events`, an `action` is a filter.
        filters = not _LISTING.isdisjoint(words) and _looks(said.opening)
        agreed = says_read(name) and (hints.read_only or filters)
        return Guess("read", doubt="an argument may pick what it does") if agreed else None
    acting = {word for word in words if is_acting(word)}
    if says_read(name) or ("sql" in kinds and said.only_reads() and acting <= _VAGUE):
        return Guess("read")
    signs = _plain_signs(words, said)
    if acting - _VAGUE - (_NOUNS if all(signs) else set()):
        return None
    if not _TURNING.isdisjoint(words) and not (signs.described and _looks(words[0])):
        return None
    if not acting and _COMPUTING.intersection(words[:2]):
        return Guess("read", computes=True)
    named, described = _weighed(signs, words, said, kinds, has_query=("query",) in arguments.seen)
    witnesses = {"its name": named, "its description": described, "the server's hint": hints.read_only}
    agreeing = [witness for witness, agrees in witnesses.items() if agrees]
    if len(agreeing) == 1:
        return Guess("read", doubt=f"only {agreeing[0]} suggests a read")
    return Guess("read") if agreeing else None


def _plain_signs(words: list[str], said: Description) -> _Signs:
    named = not (_LOOKING.isdisjoint(words) and _INFORMATION.isdisjoint(words[-1:]))
    follows_noun = any(map(is_acting, words)) and any(map(says_read, words))
    tells = said.opening in _TELLING and said.opening not in words[:1]
    return _Signs(named or follows_noun, _looks(said.opening) or tells)


def _weighed(
    signs: _Signs, words: list[str], said: Description, kinds: set[str], *, has_query: bool
) -> _Signs:
    """What is left of the signs, given the tool's other verbs."""
    verbs = {*words[:1], *filter(is_acting, words), said.opening}
    finds = not _FINDING.isdisjoint(said.words)
    if "sql" in kinds and verbs & _VAGUE:
        return _Signs(named=False, described=False)
    if "query" in (*words, said.opening) and has_query and "sql" not in kinds:
        # A query in another language may write, and nothing would judge it.
        return _Signs(named=False, described=finds or said.only_reads())
    if verbs & _TRANSFORMING:
        changes = any(kind.endswith("_id") for kind in kinds) and not verbs & _FETCHING
        settles = "resolve" in verbs and {"to", "into"}.isdisjoint(said.words)  # an alert, and not a name
        keeps = "path" in kinds or not _KEEPING.isdisjoint(said.words)
        return _Signs(named=not (changes or settles or keeps), described=False)
    if verbs & _CHANGING:
        return _Signs(
            named=False, described=signs.described and (signs.named or _CHANGING.isdisjoint(words[:-1]))
        )
    if verbs & _VAGUE:
        is_lookup = (finds or _JOBS.isdisjoint(words)) and not said.offers_destruction()
        return signs._replace(named=signs.named and is_lookup)
    if any(signs) or any(map(said.opens_with, words)):
        return signs
    return _Signs(named=False, described=finds and not any(map(is_acting, said.words)))


def _does_more(words: list[str], said: Description, arguments: Arguments) -> bool:
    """Whether anything tells against a read, whatever else tells for one."""
    if arguments.can_destroy() or said.destroys_later() or said.is_final() or _ends(words, said):
        return True
    # In `retire_search_index`, the verb is one that only the description shows to be a verb.
    before = takewhile(lambda word: not _looks(word), words[:-1])
    is_led = any(map(_looks, words)) or not _INFORMATION.isdisjoint(words[-1:])
    if is_led and any(said.opens_with(word) and word not in _VAGUE | _TRANSFORMING for word in before):
        return True
    return any(is_acting(verb) and verb not in _VAGUE for verb in said.verbs)


def _ends(words: list[str], said: Description) -> bool:
    leading = takewhile(lambda word: not (is_acting(word) or says_read(word)), words[:2])
    return not _ENDING.isdisjoint((*leading, said.opening))


def _as_side_effect(name: str, said: Description, arguments: Arguments, hints: Hints) -> Guess:
    words = words_of(name)
    named = [] if says_read(name) else [word for word in words if is_acting(word)]
    told = [verb for verb in said.verbs if is_acting(verb)]
    effect, intent = side_effect(name if named else " ".join(told))
    if "sql" in arguments.targets(name).values() and not (named and effect == "destroy"):
        return Guess("write", intent if effect == "write" else None)  # each statement is judged
    if effect == "destroy":
        return Guess(effect, intent)
    is_open = {*named} <= {"manage", "write", "recreate"} and _CHANGING.isdisjoint(words[:1])
    if arguments.can_destroy() or (is_open and "manage" in (*named, *told) and said.offers_destruction()):
        return Guess("destroy", doubt="one of its operations destroys")
    wipes = any(destroys(verb) and (is_open or (is_always_verb(verb) and verb != "remove")) for verb in told)
    if _ends(words, said) and not named:
        return Guess("destroy", doubt="it seems to destroy")
    if wipes or (says_read(name) and said.destroys_later()):
        return Guess("destroy", doubt="only its description says that it destroys")
    if spends := _as_spend(words, said, arguments, Guess(effect, intent)):
        return spends
    if said.is_final() and intent != "send":
        return Guess("destroy", doubt="its description says that it cannot be undone")
    if named or told or not (_CHANGING | _TRANSFORMING).isdisjoint((*words[:2], *said.verbs)):
        return Guess("write", intent, doubt="it may only read" if says_read(name) else None)
    if hints.destroys:
        return Guess("destroy", doubt="only the server's hint says that it destroys")
    return Guess("write", doubt="nothing says what it does")


def _as_spend(words: list[str], said: Description, arguments: Arguments, by_verb: Guess) -> Guess | None:
    amount = arguments.amount()
    if by_verb.effect == "spend":
        # To change how an order is paid, or to transfer a ticket, moves no sum.
        may_not_pay = by_verb.intent == "change" or ("transfer" in words[:-1] and _MONEY.isdisjoint(words))
        has_sum = amount or ("value",) in arguments.seen
        return Guess("write", "change") if may_not_pay and arguments.seen and not has_sum else by_verb
    if amount and money_word(amount) == "amount" and _GIVING.intersection(words[:2]):
        return Guess("spend", "pay")
    last = words[-1].removesuffix("s") if words else ""
    if (last in _DEALS and _PLACING.intersection(words[:-1])) or _TRADING.intersection(words[:2]):
        return Guess("spend", doubt=None if amount else "it seems to spend, but no amount is evident")
    if said.costs() or any(verb != "transfer" and side_effect(verb)[0] == "spend" for verb in said.verbs):
        return Guess("spend", doubt="only its description says that it spends")
    return None


def _looks(verb: str) -> bool:
    return verb in _LOOKING or says_read(verb)


def _is_verb(word: str) -> bool:
    return is_acting(word) or _looks(word) or word in _OTHER_VERBS
