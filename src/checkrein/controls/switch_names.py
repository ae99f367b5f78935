"""Whether a kill switch names anything. An unknown name is only doubted, since another guard may know it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from checkrein.spec.models import Manifest, Settings
from checkrein.spec.spelling import closest
from checkrein.store import Store
from checkrein.store.audit_query import AuditQuery

_KINDS = ("tool", "agent", "tenant")
_RECENT_CALLS = 500
_MOST_SUGGESTED = 5

Names = dict[str, set[str]]  # by kind


class Doubt(NamedTuple):
    """`meant` has the kind and name of each switch that may have been intended."""

    message: str
    meant: list[tuple[str, str]]


def known_names(store: Store, settings: Settings, manifests: Mapping[str, Manifest]) -> Names:
    """Those of the spec, the tokens and the latest allowed calls."""
    from checkrein.store.tokens import Tokens

    tokens = Tokens(store).all()
    records = store.audit.search(AuditQuery({"verdict": "allow"}), limit=_RECENT_CALLS).records
    names = {kind: {name for record in records if (name := _name_in(record, kind))} for kind in _KINDS}
    names["tool"].update(manifests)
    names["agent"].update(settings.agents, *(token.agents for token in tokens))
    names["tenant"].update(filter(None, (token.tenant for token in tokens)))
    names["tenant"].update(*(manifest.tenants or () for manifest in manifests.values()))
    return names


def doubt_about(kind: str, name: str, known: Names, store: Store) -> Doubt | None:
    if name in known[kind]:
        return None
    earlier = store.audit.search(AuditQuery({"verdict": "allow", kind: name}), limit=_RECENT_CALLS).records
    if any(_name_in(record, kind) for record in earlier):
        return None
    meant = [(other, name) for other in _KINDS if name in known[other]]
    meant = meant or [(kind, one) for one in _similar(name, known[kind])[:_MOST_SUGGESTED]]
    message = f"No {kind} named `{name}` is known here, so this switch may stop nothing."
    if name != name.strip():
        message += " The name starts or ends with a space."
    if meant:
        return Doubt(f"{message} Did you mean {' or '.join(f'the {k} `{n}`' for k, n in meant)}?", meant)
    return Doubt(f"{message} Names must match exactly.", [])


def _name_in(record: Mapping[str, object], kind: str) -> str | None:
    """Requests and file operations are recorded under a `tool` too, but no tool's switch stops them."""
    name = record.get(kind)
    return name if isinstance(name, str) and (kind != "tool" or "call" in record) else None


def _similar(name: str, known: Collection[str]) -> list[str]:
    """An MCP tool is `server__tool` here, `tool` to its server and `mcp__server__tool` to some clients."""
    typed = name.strip().lower()
    same = [one for one in known if one.lower() == typed]
    related = [
        one
        for one in known
        if one.lower().endswith(f"__{typed}")
        or one.lower().startswith(f"{typed}__")
        or typed.endswith(f"__{one.lower()}")
    ]
    return sorted(same or related or filter(None, [closest(typed, known)]))
