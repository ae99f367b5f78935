"""Finds the one grant that covers a call: its action, its amount, and each target that rests on the user's words."""

import posixpath
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from checkrein.core.action import Target
from checkrein.core.grant import ID, NAME, Grant, Value
from checkrein.core.graph import UNTRUSTED
from checkrein.core.values import select
from checkrein.flow.exact_grants import choices_of, fits
from checkrein.flow.grants import ANYONE, asks_for
from checkrein.flow.kinds import STRUCTURED, is_opaque, name_key
from checkrein.flow.lines import destroyed
from checkrein.flow.provenance import Provenance, amounts, payees
from checkrein.flow.tracing import Tracer
from checkrein.flow.trust import Trust
from checkrein.flow.workspace import changing_workspace
from checkrein.parse.text import normalise, stands_in
from checkrein.spec.models import Manifest

_LONGEST_PATH = 4096


class Coverage(NamedTuple):
    """What the grant that comes closest leaves open. With no `grant`, nothing has asked for the action."""

    grant: Grant | None
    targets: Sequence[Target] = ()
    amount: bool = False

    @property
    def is_whole(self) -> bool:
        return self.grant is not None and not (self.targets or self.amount)


def coverage_of(tracer: Tracer, targets: Sequence[Target]) -> Coverage:
    """Targets that trace by structure need only the action to be granted."""
    needed = [target for target in targets if not _traces_by_structure(tracer, target)]
    best, requests = None, tracer.known.requests
    exact = requests.grants.exact_for(tracer.call.tool, tracer.call.agent)
    found = (
        *(_exactly(tracer, grant, targets, needed) for grant in exact if not grant.for_policy),
        # Where nobody watches, the application's own grants for a tool take the place of any wording.
        *(() if requests.unread or (exact and tracer.unattended) else [_by_words(tracer, targets, needed)]),
    )
    for one in filter(None, found):
        if best is None or (len(one.targets), one.amount) < (len(best.targets), best.amount):
            best = one
    return best or Coverage(None, needed, not _amount_traces(tracer, targets))


def naming_all(known: Provenance, tool: str, manifest: Manifest, targets: Sequence[Target]) -> Grant | None:
    """The usual case, which needs no tracing: one request of the user's spells out every target."""
    grants, (_, kind, _, key) = known.requests.grants, targets[0]
    if known.requests.unread or grants.exact or grants.standing or known.is_own(key):
        return None
    values = {(target.kind, target.key) for target in targets} if len(targets) > 1 else {(kind, key)}
    for grant in grants.with_key(key or ""):
        if values <= grant.values and asks_for(grant, tool, manifest):
            return grant
    return None


def spent_on(tracer: Tracer, grant: Grant, targets: Sequence[Target]) -> set[Hashable]:
    """Whom a call pays, as far as this grant counts it. The set is empty unless the call spends."""
    if not _spends(tracer.manifest):
        return set()
    paid = payees(tracer.call.tool, targets)
    named: set[Hashable] = {
        (one.kind, one.key)
        for one in targets
        if (one.kind, one.key) in paid and grant in holders_of(tracer, one, targets)
    }
    is_its_sum = grant.amount == sum(filter(None, amounts(tracer.manifest, tracer.call.args)))
    return named or {ANYONE if is_its_sum else frozenset(paid)}


def _spends(manifest: Manifest) -> bool:
    return manifest.effect == "spend" or (manifest.effect != "read" and manifest.amount is not None)


def destroys(tracer: Tracer, target: Target) -> bool:
    lines = tracer.call.lines
    return tracer.manifest.effect == "destroy" or bool(lines and target.text in destroyed(lines))


def _traces_by_structure(tracer: Tracer, target: Target) -> bool:
    trust = tracer.source(target).trust
    if trust is not Trust.SYSTEM:
        return trust > Trust.SYSTEM
    # Until an outsider is heard, a public agent's user can only mean one of the records that are theirs.
    return not destroys(tracer, target) or (tracer.public and UNTRUSTED not in tracer.call.labels)


def _exactly(
    tracer: Tracer, grant: Grant, targets: Sequence[Target], needed: list[Target]
) -> Coverage | None:
    call, known, manifest = tracer.call, tracer.known, tracer.manifest
    if not (known.requests.grants.is_left(grant) and fits(grant, call, targets, known.pointers)):
        return None
    if grant.source == "confirmation":  # it never settles whose record a target is
        return Coverage(
            grant, [one for one in needed if not (tracer.traces(one) or tracer.is_mentioned(one))]
        )
    stated = grant.args or {}
    pointed = {name for name, allowed in stated.items() if dict in map(type, choices_of(allowed))}
    left = [
        one
        for one in needed
        if one.argument not in stated or (one.argument in pointed and tracer.is_payee(one))
    ]
    return Coverage(grant, left, manifest.amount not in stated and not _amount_traces(tracer, targets))


def _by_words(tracer: Tracer, targets: Sequence[Target], needed: list[Target]) -> Coverage | None:
    grants, tool, manifest = tracer.known.requests.grants, tracer.call.tool, tracer.manifest
    spends, best = _spends(manifest), None
    holders = [set(holders_of(tracer, target, targets)) for target in needed]
    candidates = {grant: None for held in holders for grant in held if asks_for(grant, tool, manifest)}
    for grant in candidates or grants.for_action(tool, manifest):
        if spends and not grants.is_left(grant, spent_on(tracer, grant, targets)):
            continue
        left = [target for target, held in zip(needed, holders, strict=True) if grant not in held]
        one = Coverage(grant, left, not _covers_amount(tracer, grant, targets, names_payee=bool(needed)))
        # Of two that cover a payment, the one that states its amount is used up.
        if best is None or _rank(one, spends) < _rank(best, spends):
            best = one
        if not spends and not (candidates and left):
            break
    return best


def _rank(one: Coverage, spends: bool) -> tuple[int, bool, bool, str]:
    grant = one.grant or Grant()
    return len(one.targets), one.amount, spends and grant.amount is None, grant.text


def holders_of(tracer: Tracer, target: Target, beside: Sequence[Target] = ()) -> Iterator[Grant]:
    """The grants in the user's words that have this target as their own, whatever their action."""
    grants, kind, key = tracer.known.requests.grants, target.kind, target.key
    # A public agent's user vouches for nothing, and only says which of their own records they mean.
    if key is None or (tracer.public and not tracer.traces(target)):
        return
    spellings = [*_spellings(target, key, beside, within=not destroys(tracer, target))]
    for value in spellings:
        yield from (grant for grant in grants.with_key(value[1]) if value in grant.values)
    if kind == "path" and tracer.known.workspace:
        yield from changing_workspace(tracer, key, {*spellings})
    if kind == "literal":
        asking = grants.for_action(tracer.call.tool, tracer.manifest)
        yield from (grant for grant in asking if stands_in(key, name_key(normalise(grant.text))))
    if tracer.named_records and not tracer.is_payee(target):
        yield from _naming_its_record(tracer, target, key)
        for value in () if destroys(tracer, target) else spellings:
            yield from tracer.pointing_to(*value)


def _spellings(target: Target, key: str, beside: Sequence[Target], *, within: bool) -> Iterator[Value]:
    """The values by which a grant may hold a target. With `within`, a URL or a folder holds what lies under it."""
    kind = target.kind
    yield kind, key
    if kind == "url":
        path = key.partition("#")[0].partition("?")[0]
        # A server may decode an escaped slash or dot, and so leave the path.
        while within and not any(sign in path.lower() for sign in ("%2f", "%5c", "%2e", "..")):
            yield kind, path
            if path.endswith("/"):
                break
            parent = path.rpartition("/")[0]
            path = parent if "/" in parent else f"{parent}/"
    elif kind == "path":
        folder, name = posixpath.split(key)
        yield from () if folder else [(NAME, name_key(name))]
        while within and name and not name.startswith(".") and len(key) <= _LONGEST_PATH:
            yield from [(kind, folder)] if folder.strip("/.~") else ()
            folder, name = posixpath.split(folder)
    elif is_opaque(kind):
        nouns = kind.split("_")
        yield from (
            (stated, key.lower()) for stated in (ID, *("_".join(nouns[n:]) for n in range(len(nouns) - 1)))
        )
    elif kind not in STRUCTURED:
        yield NAME, key
        # `acme/app` names both an `owner` and the `repo` that follows it.
        for first, second in pairwise(beside):
            if target in (first, second) and first.argument != second.argument:
                yield NAME, f"{first.key}/{second.key}"


def _naming_its_record(tracer: Tracer, target: Target, key: str) -> Iterator[Grant]:
    known = tracer.known
    grants = known.requests.grants

    def naming(name: str) -> list[Grant]:
        return [grant for grant in grants.with_key(name) if (NAME, name) in grant.values]

    for title, name, field in known.named_records.holding((target.kind, key)):
        is_fit = field.trust > Trust.PEER or not (
            destroys(tracer, target) or tracer.is_urged(target.kind, key)
        )
        if is_fit and (found := naming(name)):
            yield from (
                found if known.named_records.is_only(title, name, lambda other: bool(naming(other))) else ()
            )


def _covers_amount(tracer: Tracer, grant: Grant, targets: Sequence[Target], *, names_payee: bool) -> bool:
    parts = amounts(tracer.manifest, tracer.call.args) if tracer.manifest.effect != "read" else []
    if not parts or grant.amount is None or tracer.public or _is_for_another(grant, targets):
        return _amount_traces(tracer, targets)
    numbers = [part for part in parts if part is not None and part >= 0]
    if len(numbers) == len(parts) and sum(numbers) == grant.amount:
        return grant.currency is None or {grant.currency} >= _currencies(tracer)
    return not names_payee and _amount_traces(tracer, targets)


def _is_for_another(grant: Grant, targets: Sequence[Target]) -> bool:
    """Whether the grant spells out an account or an address, and the call pays a different one."""
    paid = {(target.kind, target.key) for target in targets if target.kind in STRUCTURED}
    named = {value for value in grant.values if any(value[0] == kind for kind, _ in paid)}
    return bool(named) and named.isdisjoint(paid)


def _currencies(tracer: Tracer) -> set[str]:
    """Those of a call. A tool that takes none is trusted to know which the user means."""
    argument = tracer.manifest.currency or "currency"
    declared = (tracer.manifest.args_schema or {}).get("properties", {}).get(argument)
    default = [declared.get("default")] if type(declared) is dict else []
    given = [one for one in select(tracer.call.args, argument) or default if one is not None]
    return {str(one).strip().upper() for one in given}


def _amount_traces(tracer: Tracer, targets: Sequence[Target]) -> bool:
    """Whether the application vouches for the amount, or it lies within what this payee got before."""
    known = tracer.known
    parts = amounts(tracer.manifest, tracer.call.args) if tracer.manifest.effect != "read" else []
    numbers: list[Decimal] = [part for part in parts if part is not None and part >= 0]
    return not parts or (
        len(numbers) == len(parts)
        and all(
            known.ledger.covers(payee, numbers, known.vouched_amounts)
            for payee in payees(tracer.call.tool, targets)
        )
    )
