"""Traces each value of one call to the most trusted place that it could have come from."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass

from checkrein.core.action import Action, Target
from checkrein.core.approval import Origin
from checkrein.core.graph import PRIVATE
from checkrein.flow.kinds import is_opaque
from checkrein.flow.provenance import Provenance
from checkrein.flow.trust import Source, Trust, TrustedPatterns
from checkrein.flow.user_words import site_of
from checkrein.parse.url import loopback_port
from checkrein.spec.models import Manifest

_USER = Source(Trust.USER, "the user's words")
_SPEC = Source(Trust.USER, "the spec's `trusted` list")
_POLICY = Source(Trust.USER, "a `trust` rule of the policy")
_DEFAULT = Source(Trust.USER, "the tool's own default")
_REMEMBERED = Source(Trust.USER, "an approval that was remembered")
_NAMED_RECORD = "a record that the user named"
_LONGEST_PATH = 4096
_NOWHERE = Source(Trust.TEXT, "free text or the model")


@dataclass(slots=True)
class Tracer:
    """`public` says that anyone may be the user, whose words then vouch for nothing."""

    call: Action
    manifest: Manifest
    known: Provenance
    patterns: TrustedPatterns
    public: bool
    named_records: bool
    by_policy: Callable[[str], bool] | None = None
    follows_when_private: bool = False
    whole_ports: bool = False  # an approved loopback URL stands for all on its port

    def traces(self, target: Target) -> bool:
        return self.source(target).trust >= Trust.SYSTEM

    def remembered(self, target: Target) -> bool:
        return (self.call.tool, target.argument, target.key or target.text) in self.known.remembered

    def source(self, target: Target) -> Source:
        _, kind, _, key = target
        if key is not None and not self.public and self.known.words.names(kind, key):
            return _USER
        if self.remembered(target) or (
            self.whole_ports and kind == "url" and loopback_port(target.text) in self.known.ports
        ):
            return _REMEMBERED
        if self._is_default(target):
            return _DEFAULT
        if self.by_policy and (
            self.by_policy(target.text) or (key and key != target.text and self.by_policy(key))
        ):
            return _POLICY
        if key is None:
            return Source(Trust.TEXT, f"nowhere, since it is not a valid {kind}")
        if self.patterns.match(kind, key):
            return _SPEC
        vouched = self.known.vouched.get((kind, key))
        if kind == "literal":
            return vouched if vouched and vouched.trust is Trust.USER else _NOWHERE
        found = (
            vouched,
            self._by_name(target.argument, kind, key),
            self._by_place(kind, key),
            self._sighted(kind, key),
        )
        return max(filter(None, found), key=lambda source: source.trust)

    def origin(self, target: Target) -> Origin:
        trust, description = self.source(target)
        return Origin(
            target.argument, target.kind, target.text, trust.name.lower(), description, trust >= Trust.SYSTEM
        )

    def _is_default(self, target: Target) -> bool:
        declared = (self.manifest.args_schema or {}).get("properties", {}).get(target.argument)
        return (
            type(declared) is dict
            and "default" in declared
            and declared["default"] == self.call.args.get(target.argument)
        )

    def _by_name(self, argument: str, kind: str, key: str) -> Source | None:
        pays = self.manifest.effect == "spend" and argument in (self.manifest.targets or ())
        is_payee = kind == "iban" or (pays and not is_opaque(kind))
        if is_payee or not self._follows_names:
            return None
        if kind == "email" and self.known.words.pointers.is_meant(key):
            return Source(Trust.SYSTEM, "the one address that fits what the user said")
        if kind == "url" and key in self.known.words.pointers.links():
            return Source(Trust.SYSTEM, "the one link from the person whom the user named")
        field = self.known.named_records.field(kind, key)
        if field is None:
            return None
        if field.trust > Trust.PEER:
            return Source(Trust.USER, _NAMED_RECORD)
        # An outsider who got into a named record still has to tell the model to pick them.
        urged = kind == "email" and (kind, key) in self.known.sightings.in_prose
        return None if urged else Source(Trust.SYSTEM, _NAMED_RECORD)

    @property
    def _follows_names(self) -> bool:
        return self.named_records and not self.public

    def _by_place(self, kind: str, key: str) -> Source | None:
        if kind == "url":
            return self._link(key)
        if kind == "path" and not self.public and len(key) <= _LONGEST_PATH:
            folder, name = posixpath.split(key)
            while name and not name.startswith("."):
                if folder.strip("/.~") and self.known.words.names("path", folder):
                    return Source(Trust.SYSTEM, "a folder that the user named")
                folder, name = posixpath.split(folder)
        return None

    def _link(self, key: str) -> Source | None:
        """A link that the model copied, and so put no data into, may trace by where it stood or leads."""
        sightings, link = self.known.sightings, ("url", key)
        if not (origins := sightings.origins(link)):
            return None
        host, section = site_of(key)
        sections = set(() if self.public else self.known.words.sites.get(host, ()))
        if self._follows_names:
            sections.update(
                part for there, part in map(site_of, self.known.words.pointers.links()) if there == host
            )
        # On a site with many authors, writing stays within the part that the user named.
        if sections and (self.manifest.effect == "read" or "" in sections or section in sections):
            return Source(Trust.SYSTEM, "a link within a site that the user named")
        if any(origin in self.manifest.follows for origin in origins) and (
            self.follows_when_private
            or PRIVATE not in self.call.labels
            or sightings.hides_nothing_from_author(link)
        ):
            return Source(Trust.SYSTEM, "a link in a result that this tool follows")
        return None

    def _sighted(self, kind: str, key: str) -> Source:
        origins = self.known.sightings.origins((kind, key))
        return Source(Trust.TEXT, f"free text from `{origins[0]}`") if origins else _NOWHERE
