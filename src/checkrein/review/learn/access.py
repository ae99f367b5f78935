"""Proposals that protect: who the users are, and whose records they may reach."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from checkrein.flow.kinds import is_opaque
from checkrein.flow.statements import takes_sql
from checkrein.parse.tool_names import words_of
from checkrein.review.learn.evidence import Evidence, Field
from checkrein.review.learn.proposal import Changes, Proposal, listed, place
from checkrein.review.tool_arguments import is_prose
from checkrein.spec.models import Manifest

Taken = Mapping[str, Mapping[str, str]]  # by tool, the arguments that look like targets, and their kinds

_PEOPLE = {"user", "customer", "client", "owner", "member", "holder", "subscriber", "patient", "guest"}
_PEOPLE |= {"username", "userid", "customerid", "employee", "student", "buyer", "policyholder"}
_LABELS = {"id", "number", "no", "uuid", "ref", "key"}
_RECORD_KINDS = ("account", "iban", "phone", "email", "user")


class _Place(NamedTuple):
    tool: str
    key: str  # `argument` or `field`
    path: str

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]


def who_writes(agent: str) -> Proposal:
    path = ("agents", agent, "users")
    return Proposal(
        "users",
        "Can people whom you do not trust, such as customers, write to this agent? "
        "If so, a value that they give is never enough to act on.",
        "Who writes to this agent.",
        {path: "public"},
        {path: "trusted"},
        protects=True,
    )


def guess_principals(evidence: Sequence[Evidence]) -> list[str | None]:
    """For a log that names no users: in each conversation, the first value under the commonest name for one."""
    named = [[(_person(at.name), values[0]) for at, values in _places(one)] for one in evidence]
    names = Counter(name for found in named for name in dict(found) if name)
    best = max(names, key=names.__getitem__, default="")
    return [next((value for name, value in found if name == best), None) for found in named]


def owners(
    evidence: Sequence[Evidence],
    principals: Sequence[str | None],
    taken: Taken,
    tools: Mapping[str, Manifest],
) -> Iterator[Proposal]:
    """One question covers the places that are named like a user. Any other name is asked about alone."""
    best: dict[tuple[str, str], _Place] = {}
    for at in _naming_the_user(evidence, principals, tools):
        # A side effect's result comes too late to ask whose record it was.
        is_fit = at.tool in tools and (at.key == "argument" or tools[at.tool].effect == "read")
        if is_fit and not (tools[at.tool].owner or takes_sql(tools[at.tool])):
            best.setdefault((at.tool, at.key), at)
    groups = defaultdict(list)
    for at in sorted(best.values()):
        if at.key == "argument" or (at.tool, "argument") not in best:
            groups["owner" if _is_plain(at) else f"owner:{at.name}"].append(at)
    for id, places in sorted(groups.items()):
        changes = [_owned(at, tools[at.tool], evidence, taken.get(at.tool, {})) for at in places]
        if kept := [at for at, keys in zip(places, changes, strict=True) if keys]:
            paths: Changes = {
                ("tools", at.tool, key): keys[key]
                for at, keys in zip(places, changes, strict=True)
                for key in keys
            }
            yield _owner(id, kept, paths)


def _naming_the_user(
    evidence: Sequence[Evidence], principals: Sequence[str | None], tools: Mapping[str, Manifest]
) -> list[_Place]:
    """The likeliest come first."""
    seen, matched, ever = Counter[_Place](), Counter[_Place](), Counter[_Place]()
    for one, principal in zip(evidence, principals, strict=True):
        for at, values in _places(one) if principal else ():
            seen[at] += 1
            ever[at] += principal in values
            matched[at] += set(values) == {principal} or (principal in values and bool(_person(at.name)))
    found = [at for at in +matched if _person(at.name) or 2 * matched[at] > seen[at]]
    # A search that is given the user's id may return anybody's records.
    found = [at for at in found if _person(at.name) or not is_prose(at.name)]
    # A field that names the owner in one tool's records does so in another's.
    owning = {at.name for at in found if at.key == "field"} - {"id", ""}
    found += [at for at in +ever if at.key == "field" and at.name in owning and at not in found]
    # A tool that the log never shows with the argument takes it in the same sense.
    names = {at.name for at in found if _person(at.name)}
    for tool, manifest in tools.items():
        taken = [*(manifest.args_schema or {}).get("properties", ()), *(manifest.targets or ())]
        found += [_Place(tool, "argument", name) for name in taken if name in names]
    return sorted(found, key=lambda at: (not _is_plain(at), at.path.count("."), -matched[at], at))


def _owned(
    at: _Place, manifest: Manifest, evidence: Sequence[Evidence], taken: Mapping[str, str]
) -> dict[str, Any]:
    """The keys for one manifest, or none if a manifest cannot say it."""
    if at.key == "argument":
        return {"owner": {"argument": at.path}}
    if at.path == ".":
        return {"owner": {"field": "."}}
    above, star, field = at.path.rpartition("*.")
    first, dot, rest = at.path.partition(".")
    if not star and dot and any(Field(at.tool, first) in one.lists for one in evidence):
        above, field = first, rest
    returned = {
        path for one in evidence for tool, fields in one.results if tool == at.tool for path in fields
    }
    is_free = not (manifest.records or manifest.returns)
    records = above + star.rstrip(".")
    ids = {} if records else _looked_up(taken, returned, "")
    if is_free and dot and not (records or ids) and (ids := _looked_up(taken, returned, f"{first}.")):
        records, field = first, rest  # as in `{"order": {…}}`
    if "*" in field or (records and not is_free):
        return {}
    keys: dict[str, Any] = {"records": records} if records else {}
    return keys | {"owner": {"field": field}} | ({"targets": ids | (manifest.targets or {})} if ids else {})


def _looked_up(taken: Mapping[str, str], returned: set[str], within: str) -> dict[str, str]:
    """As a target, an id that comes back becomes a kind that a side effect must show to be the user's."""
    return {
        name: kind
        for name, kind in taken.items()
        if (is_opaque(kind) or kind == "account")
        and ({within + name, within + kind} & returned or (len(taken) == 1 and f"{within}id" in returned))
    }


def _owner(id: str, places: list[_Place], changes: Changes) -> Proposal:
    arguments = [f"{at.tool}({at.path})" for at in places if at.key == "argument"]
    fields = [place(at.tool, at.path) for at in places if at.key == "field"]
    where = [
        f"{noun} {listed(names)}" for noun, names in (("calls", arguments), ("results", fields)) if names
    ]
    return Proposal(
        id,
        f"The user's own id stands in the {', and in the '.join(where)}. "
        "Does it name the record's owner, whose records no other user may reach?",
        "Only the run's principal may reach these records.",
        changes,
        protects=True,
    )


def private_reads(taken: Taken, tools: Mapping[str, Manifest]) -> Iterator[Proposal]:
    """For each kind of record that a read is given, and whose owner its result does not name."""
    by_kind = defaultdict(list)
    for tool, argument, kind in _read_arguments(taken, tools):
        owner, targets = tools[tool].owner, tools[tool].targets or ()
        if tools[tool].private is False:
            continue
        if argument not in targets and not (owner and (owner.field or owner.argument == argument)):
            by_kind[kind].append((tool, argument))
    for kind, arguments in sorted(by_kind.items()):
        changes: Changes = {}
        for tool, argument in arguments:
            changes.setdefault(("tools", tool, "targets"), dict(tools[tool].targets or {}))[argument] = kind
        yield Proposal(
            f"private:{kind}",
            f"A user can give {listed(f'{tool}({argument})' for tool, argument in arguments)} any value. "
            "Could that show them a record that is another user's?",
            "It reads only records that the system lists for this user.",
            changes,
            protects=True,
        )


def open_reads(tools: Mapping[str, Manifest]) -> list[str]:
    """The reads that show every user whatever they return."""
    return [
        name
        for name, tool in tools.items()
        if tool.effect == "read" and tool.private and tool.egress is not False and not is_held(tool)
    ]


def is_held(manifest: Manifest) -> bool:
    """Whether a tool reaches only the user's own records."""
    return bool(manifest.owner or manifest.targets)


def private_kinds(taken: Taken, tools: Mapping[str, Manifest]) -> set[str]:
    """The kinds by which one user's records are looked up."""
    return {
        kind
        for tool, argument, kind in _read_arguments(taken, tools)
        if argument in (tools[tool].targets or ())
        or ((owner := tools[tool].owner) and owner.argument == argument)
    }


def _read_arguments(taken: Taken, tools: Mapping[str, Manifest]) -> Iterator[tuple[str, str, str]]:
    for tool, arguments in taken.items():
        for argument, kind in arguments.items() if tool in tools and tools[tool].effect == "read" else ():
            if is_opaque(kind) or kind in _RECORD_KINDS:
                yield tool, argument, kind


def _places(evidence: Evidence) -> Iterator[tuple[_Place, list[str]]]:
    for call in evidence.calls:
        for argument, value in call.args.items():
            paths = [f"{argument}.{key}" for key in value] if isinstance(value, dict) else [argument]
            for path in paths:
                if values := call.values(path):
                    yield _Place(call.tool, "argument", path), values
    for tool, fields in evidence.results:
        yield from ((_Place(tool, "field", path), values) for path, values in fields.items())


def _person(name: str) -> str | None:
    """The word for a user in a name such as `customerId`."""
    words = [word for word in words_of(name) if word not in _LABELS]
    return words[-1] if words and words[-1] in _PEOPLE else None


def _is_plain(at: _Place) -> bool:
    return at.name in ("id", "") or _person(at.name) is not None
