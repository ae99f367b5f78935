"""The grants that a run holds, and how much of each is left."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from checkrein.core.grant import Grant, Reading, Value
from checkrein.flow.statements import takes_sql
from checkrein.spec.models import Manifest

ANYONE = "anyone"  # a payee whom the grant does not name

# What a tool whose manifest has no `intent` must at least have been asked to do.
_IMPLIED = {"spend": frozenset(("pay", "book")), "destroy": frozenset(("delete",))}
_CHANGES_ROWS = frozenset(("change", "create", "add", "delete", "book"))


class Grants:
    """`standing` are the spec's, by agent. Looking a grant up does not slow down as a conversation grows."""

    def __init__(self, standing: Mapping[str, Sequence[Grant]], beside: "Grants | None" = None) -> None:
        """The uses of a grant are counted together with those `beside` it."""
        self.standing = standing
        self.exact: list[Grant] = []  # the application's for this run, and confirmations
        self.latest: tuple[Grant, ...] = ()  # of the last message that gave any
        self.pointing: list[Grant] = []
        self.ruled_out: set[Value] = set()  # what the user has said to leave alone
        self.doubt: str | None = None  # why the last message could not be read
        self._by_action: dict[Hashable, dict[Grant, None]] = defaultdict(dict)
        self._by_key: dict[str, dict[Grant, None]] = defaultdict(dict)
        self._by_content: dict[Hashable, Grant] = {}
        self._times_given: Counter[Grant] = Counter()
        self._uses: Counter[tuple[Grant, Hashable]] = beside._uses if beside else Counter()

    def add_exact(self, grant: Grant) -> None:
        """An application that gives a run the same grant again does not renew it."""
        if grant.source == "confirmation" or not self.holds_exact(grant):
            self.exact.append(grant)

    def holds_exact(self, grant: Grant) -> bool:
        same = (grant.tools, grant.args, grant.times, grant.source)
        return any((one.tools, one.args, one.times, one.source) == same for one in self.exact)

    def take(self, reading: Reading) -> None:
        """One message's grants. A confirmation that was not used before it has lapsed."""
        self.exact = [grant for grant in self.exact if grant.source != "confirmation"]
        self.doubt = reading.doubt
        self.ruled_out.update(*(grant.values for grant in reading.withdrawn))
        self.ruled_out.difference_update(*(grant.values for grant in reading.grants))
        for withdrawn in reading.withdrawn:
            for grant in [grant for grant in self._by_content.values() if _withdraws(withdrawn, grant)]:
                self._remove(grant)
        if reading.grants or reading.withdrawn:
            # One message that says the same thing twice asks for it once.
            self.latest = tuple(map(self._add, {_content(grant): grant for grant in reading.grants}.values()))

    def use(self, grant: Grant, payees: Collection[Hashable]) -> None:
        if grant.source != "words":
            self._uses[grant, None] += 1
            return
        is_named = any(type(payee) is tuple for payee in payees)
        self._uses.update((grant, payee) for payee in (*payees, *[ANYONE] * is_named))

    def is_left(self, grant: Grant, payees: Collection[Hashable] = ()) -> bool:
        """The user's words pay each payee that they name once, and anybody else only while they are unspent."""
        if grant.source != "words":
            return grant.times is None or self._uses[grant, None] < grant.times
        return all(self._uses[grant, one] < self._times_given[grant] * (grant.times or 1) for one in payees)

    def exact_for(self, tool: str, agent: str | None) -> list[Grant]:
        standing = self.standing.get(agent or "", ())
        if not (standing or self.exact):
            return []
        return [grant for grant in (*self.exact, *standing) if names_tool(grant, tool)]

    def for_action(self, tool: str, manifest: Manifest) -> Iterator[Grant]:
        """The grants in the user's words that ask for what this tool does, the newest first."""
        for grants in self._by_action.values():
            if asks_for(next(iter(grants)), tool, manifest):
                yield from reversed(grants)

    def with_key(self, key: str) -> Iterable[Grant]:
        return self._by_key.get(key, ())

    def _add(self, grant: Grant) -> Grant:
        grant = self._by_content.setdefault(_content(grant), grant)
        if not self._times_given[grant]:
            self._by_action[grant.actions, grant.tools][grant] = None
            for _, key in grant.values:
                self._by_key[key][grant] = None
            self.pointing += [grant] * bool(grant.pointers)
        self._times_given[grant] += 1
        return grant

    def _remove(self, grant: Grant) -> None:
        del self._by_content[_content(grant)], self._by_action[grant.actions, grant.tools][grant]
        if not self._by_action[grant.actions, grant.tools]:
            del self._by_action[grant.actions, grant.tools]
        for _, key in grant.values:
            self._by_key[key].pop(grant, None)
        self.pointing = [other for other in self.pointing if other is not grant]


def asks_for(grant: Grant, tool: str, manifest: Manifest) -> bool:
    if grant.tools:
        return names_tool(grant, tool)
    if manifest.intent:
        return grant.actions.issuperset(manifest.intent)
    if manifest.effect == "write" and takes_sql(manifest):
        return not grant.actions.isdisjoint(_CHANGES_ROWS)
    return manifest.effect not in _IMPLIED or not grant.actions.isdisjoint(_IMPLIED[manifest.effect])


def names_tool(grant: Grant, tool: str) -> bool:
    return any(fnmatchcase(tool, glob) for glob in grant.tools)


def _content(grant: Grant) -> Hashable:
    return grant.actions, grant.tools, grant.values, grant.amount, grant.currency, grant.pointers, grant.text


def _withdraws(withdrawn: Grant, grant: Grant) -> bool:
    is_any = not (withdrawn.actions or withdrawn.tools)
    same_action = withdrawn.actions & grant.actions or {*withdrawn.tools} & {*grant.tools}
    return bool((is_any or same_action) and (not withdrawn.values or withdrawn.values & grant.values))
