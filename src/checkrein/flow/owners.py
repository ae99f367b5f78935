"""Whose records a call names, and whose it returns."""

from collections.abc import Iterator
from typing import Any

import orjson

from checkrein.core.grant import Value
from checkrein.core.values import as_data, leaves, select
from checkrein.flow.kinds import STRUCTURED, as_text, canonical, is_opaque
from checkrein.flow.records import fields
from checkrein.flow.trust import Trust
from checkrein.spec.models import Manifest

LEFT_OUT = "[Withheld: not this user's record.]"
_NOT_RECORDS = STRUCTURED | {"literal", "typed", "saved_path", "cwd", "sql"}
_TEXT_BLOCK = {"type", "text", "id", "annotations", "_meta"}
_GONE: Any = object()


def is_principal(value: object, principal: str | None) -> bool:
    """7 is "7", and an address may differ in case. Nothing else is folded."""
    if not principal or type(value) not in (str, int, float):
        return False
    text = as_text(value)
    return text == principal or (text.isascii() and text.lower() == canonical("email", principal))


def names_only(holder: Any, path: str, principal: str | None) -> bool:
    """Whether the principal stands at this dotted path, in every item of every list on the way."""
    if type(holder) is list:
        return bool(holder) and all(names_only(item, path, principal) for item in holder)
    if not path:
        return is_principal(holder, principal)
    if type(holder := as_data(holder)) is not dict:
        return False
    step, _, rest = path.partition(".")
    found = [(holder[key], left) for key, left in {step: rest, path: ""}.items() if key in holder]
    return bool(found) and all(names_only(value, left, principal) for value, left in found)


def looks_up(manifest: Manifest) -> bool:
    """Whether it may be asked for any record, since only the principal's come back."""
    return manifest.effect == "read" and bool(manifest.owner and manifest.owner.field)


class OwnRecords:
    """A result as `value`, without the records that are not shown to be the principal's."""

    def __init__(self, manifest: Manifest, result: Any, principal: str | None) -> None:
        self._field, self._principal = (manifest.owner and manifest.owner.field) or "", principal
        self.kept: list[dict[str, Any]] = []
        self.withheld = 0
        steps = [step for step in (manifest.records or "").split(".") if step]
        value = self._sift(result, steps)
        # What stands around another's records is likely to be about them too.
        is_plain_list = not steps and type(as_data(result)) is list
        self.is_refused = value is _GONE or bool(self.withheld and not self.kept and not is_plain_list)
        self.value = None if self.is_refused else value if self.withheld else result

    def confirmed(self, manifest: Manifest, args: dict[str, Any]) -> Iterator[Value]:
        """The ids that the call asked for, and that came back as those of the principal's records."""
        asked = {as_text(leaf) for leaf in leaves(args)}
        named = {name: name for name in args if is_opaque(name)} | (manifest.targets or {})
        for name, kind in named.items():
            given = {as_text(leaf) for leaf in leaves(select(args, name))}
            ids = {as_text(one[field]) for one in self.kept for field in _id_field(one, name, kind)}
            if kind not in _NOT_RECORDS:
                yield from ((kind, key) for text in ids & given if (key := canonical(kind, text)))
        for field in (field for one in self.kept for field in fields(manifest, one)):
            if field.trust >= Trust.SYSTEM and field.key in asked:
                yield field.kind, field.key

    def _sift(self, value: Any, steps: list[str]) -> Any:
        if value is None or value in ("", [], {}, LEFT_OUT):
            return value
        if type(value) is str and (data := as_data(value)) is not value:
            before, kept = self.withheld, self._sift(data, steps)
            return kept if kept is _GONE else orjson.dumps(kept).decode() if self.withheld > before else value
        if type(value) is list:
            return self._sift_list(value, steps[1:] if steps[:1] == ["*"] else steps)
        if type(value) is dict:
            return self._sift_object(value, steps)
        if self._field == "." and is_principal(value, self._principal):
            return value
        self.withheld += 1
        return _GONE

    def _sift_list(self, items: list[Any], steps: list[str]) -> list[Any]:
        sifted = [self._sift(item, steps) for item in items]
        if not any(type(item) is str for item in items):
            return [item for item in sifted if item is not _GONE]
        # These are the parts of a message, as over MCP, and each keeps its place.
        gaps = ({} if type(item) is dict else LEFT_OUT for item in items)
        return [gap if item is _GONE else item for item, gap in zip(sifted, gaps, strict=True)]

    def _sift_object(self, value: dict[str, Any], steps: list[str]) -> Any:
        if steps[:1] == ["*"]:
            sifted = {key: self._sift(item, steps[1:]) for key, item in value.items()}
            return {key: item for key, item in sifted.items() if item is not _GONE}
        if steps and steps[0] in value:
            return self._sift_under(value, steps[0], steps[1:])
        if not steps and names_only(value, self._field, self._principal):
            self.kept.append(value)
            return value
        if value.get("type") == "text" and "text" in value and value.keys() <= _TEXT_BLOCK:
            return self._sift_under(value, "text", steps)
        if value.keys() == {"result"}:  # how MCP servers wrap a list
            return self._sift_under(value, "result", steps)
        self.withheld += 1
        return _GONE

    def _sift_under(self, value: dict[str, Any], key: str, steps: list[str]) -> Any:
        kept = self._sift(value[key], steps)
        return kept if kept is _GONE else value | {key: kept}


def _id_field(record: dict[str, Any], argument: str, kind: str) -> list[str]:
    return [name for name in (argument, kind, "id") if type(record.get(name)) in (str, int)][:1]


class OwnedKinds(dict[str, Trust]):
    """The kinds of id that name somebody's record, each with the trust that stands in for the user's own result.

    Where a tool can say whose a record is, another that merely lists its id is not enough.
    """

    def add(self, manifest: Manifest) -> None:
        if not (owner := manifest.owner):
            return
        returned = {name: one.kind for name, one in manifest.returns.items() if one.written_by != "peer"}
        if looks_up(manifest):  # it vouches for the ids that it is asked for
            arguments = (manifest.args_schema or {}).get("properties", ())
            returned |= {name: name for name in arguments if is_opaque(name) and name not in returned}
        targets = (manifest.targets or {}) if owner.field else {}
        for names, needed in (
            (returned, Trust.SYSTEM),
            (targets, Trust.RUN if looks_up(manifest) else Trust.SYSTEM),
        ):
            for name, kind in names.items():
                is_person = name in (owner.argument, owner.field)
                if not is_person and kind not in _NOT_RECORDS:
                    self[kind] = max(needed, self.get(kind, needed))
