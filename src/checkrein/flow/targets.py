"""The values in a call that say where or on what it acts."""

import re
from collections.abc import Iterator
from typing import Any

from checkrein.core.action import Target
from checkrein.core.values import leaves, select, strings
from checkrein.flow.kinds import as_text, canonical, split
from checkrein.flow.mentions import could_mention, links_and_addresses, undisguised
from checkrein.spec.models import Manifest

SAVED_PATH = "saved_path"
# In `{"type": "file", "id": 7}` the tag says how to read the target, and is not one itself.
_TAGS = ("type",)
# "ASP.NET caching" is no URL to any client, and a domain with nothing in front of it has no room for data.
_SEARCH = re.compile(r"(?:www\.)?[A-Za-z\d-]++\.[A-Za-z]++ ++\w[^@]*+\Z")


def declared_targets(manifest: Manifest, args: dict[str, Any]) -> list[Target]:
    found = []
    for argument, kind in (manifest.targets or {}).items():
        if kind in ("cwd", "sql"):  # one only says where a command's paths start, and the other is judged
            continue
        value = args.get(argument)
        if type(value) is str and (key := canonical(kind, value)):
            found.append(Target(argument, kind, value, key))
            continue
        for leaf in _scalars(select(args, argument), kind):
            for text in split(kind, as_text(leaf)):
                if text:
                    found.append(Target(argument, kind, text, canonical(kind, text)))
    return found


def as_saving(manifest: Manifest) -> Manifest:
    """A tool that is told to save its result in a file writes that file, with content that no check has seen."""
    targets = {
        name: "path" if kind == SAVED_PATH else kind for name, kind in (manifest.targets or {}).items()
    }
    effect = "write" if manifest.effect == "read" else manifest.effect
    risk = manifest.risk if manifest.reaches("high") else "high"
    return manifest.model_copy(update={"effect": effect, "targets": targets, "risk": risk})


def _scalars(value: Any, kind: str) -> list[Any]:
    """The leaves of a target, and the keys that are themselves addresses, as in `{"a@x.org": "edit"}`."""
    keys = (
        [text for text in strings(value) if canonical(kind, text)]
        if kind in ("email", "iban", "phone")
        else []
    )
    # A mapping with nothing but tags or keys must not pass as having no target.
    return list(dict.fromkeys([*leaves(value, skip=_TAGS), *keys] or strings(value)))


def handed_urls(manifest: Manifest, args: dict[str, Any]) -> Iterator[Target]:
    """Links given to a read, which it may well fetch."""
    for argument, text in _free_text(manifest, args):
        bare = text.strip()
        for index, link in enumerate(value for kind, value in links_and_addresses(text) if kind == "url"):
            opens = index == 0 and bare.lstrip("/").startswith(link) and not _SEARCH.match(bare)
            if opens or "://" in link:
                whole = bare if opens and bare.startswith(link) and "\n" not in text else link
                yield Target(argument, "url", whole, canonical("url", whole))


def fetched_urls(manifest: Manifest, args: dict[str, Any]) -> list[Target]:
    """The links that a read asks for: its `url` targets, or else the arguments that are a link."""
    if "url" in (manifest.targets or {}).values():
        found = [target for target in declared_targets(manifest, args) if target.kind == "url"]
    elif manifest.effect != "read" or manifest.egress is False:
        return []
    else:
        sent = {name: value for name, value in args.items() if name not in manifest.unsent}
        whole = {(name, text) for name, value in sent.items() for text in strings(value)}
        found = [one for one in handed_urls(manifest, sent) if (one.argument, one.text) in whole]
    return [target for target in found if target.key]


def mentioned(manifest: Manifest, args: dict[str, Any]) -> list[Target]:
    """Links and addresses in a call's free text."""
    return [
        Target(argument, kind, value, canonical(kind, value))
        for argument, text in _free_text(manifest, args)
        for kind, value in dict.fromkeys(links_and_addresses(undisguised(text)))
    ]


def _free_text(manifest: Manifest, args: dict[str, Any]) -> list[tuple[str, str]]:
    """The strings outside a call's targets that could hold a link or an address."""
    declared, found = manifest.targets or (), []
    for argument, value in args.items():
        if argument in declared:
            continue
        if type(value) is str:
            if could_mention(value):
                found.append((argument, value))
        elif type(value) is list or type(value) is dict:
            found += [(argument, text) for text in strings(value) if could_mention(text)]
    return found
