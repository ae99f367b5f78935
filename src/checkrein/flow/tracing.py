"""Traces each value of one call, by structure, to the most trusted place that it could have come from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from checkrein.core.action import Action, Target
from checkrein.core.approval import UNSEEN
from checkrein.core.grant import NAME, Grant
from checkrein.core.graph import PRIVATE
from checkrein.core.values import strings
from checkrein.flow.grants import asks_for
from checkrein.flow.kinds import TYPED, is_opaque
from checkrein.flow.owners import is_principal
from checkrein.flow.provenance import Provenance, place_of
from checkrein.flow.trust import Source, Trust, TrustedPatterns
from checkrein.flow.user_words import host_of
from checkrein.parse.text import words
from checkrein.parse.url import loopback_port
from checkrein.spec.models import Manifest

USER = Source(Trust.USER, "the user's words")
_SPEC = Source(Trust.USER, "the spec's `trusted` list")
_POLICY = Source(Trust.USER, "a `trust` rule of the policy")
_DEFAULT = Source(Trust.USER, "the tool's own default")
_REMEMBERED = Source(Trust.USER, "an approval that was remembered")
_PRINCIPAL = Source(Trust.USER, "the run's principal")
_CREATED = Source(Trust.RUN, "an earlier call of this run, which created it")
_NOWHERE = Source(Trust.TEXT, UNSEEN)
_SAFE_METHODS = ("get", "head")


@dataclass(slots=True)
class Tracer:
    """`public` says that anyone may be the user, whose words then vouch for nothing.

    What a side effect acts on never traces here by the user's words: that takes a grant. See `coverage`.
    """

    call: Action
    manifest: Manifest
    known: Provenance
    patterns: TrustedPatterns
    public: bool
    unattended: bool
    named_records: bool
    by_policy: Callable[[str], bool] | None = None
    follows_when_private: bool = False
    whole_ports: bool = False  # an approved loopback URL stands for all on its port

    def traces(self, target: Target) -> bool:
        return self.source(target).trust >= Trust.SYSTEM

    def remembered(self, target: Target) -> bool:
        return (self.call.tool, target.argument, target.key or target.text) in self.known.remembered

    def is_acted_on(self, target: Target) -> bool:
        """As against a value that is only read, fetched, typed or written about."""
        if target.kind == TYPED:
            return False
        if self.call.lines:  # a shell line does not say whether it fetches a URL or posts to it
            return target.kind != "url" and target.argument in (self.manifest.targets or ())
        return self.manifest.effect != "read" and target.argument in (self.manifest.targets or ())

    def is_mentioned(self, target: Target) -> bool:
        return not self.public and target.key is not None and self.known.mentions(target.kind, target.key)

    def is_payee(self, target: Target) -> bool:
        pays = self.manifest.effect == "spend" and target.argument in (self.manifest.targets or ())
        return target.kind == "iban" or (pays and not is_opaque(target.kind))

    def is_urged(self, kind: str, key: str) -> bool:
        """An outsider who got into a named record still has to tell the model to pick them."""
        return kind == "email" and self.known.sightings.is_in_prose((kind, key))

    def pointing_to(self, kind: str, key: str) -> Iterator[Grant]:
        for grant in () if self.public else self.known.requests.grants.pointing:
            if any(one.kind == kind and self.known.pointers.value(one) == key for one in grant.pointers):
                yield grant

    def source(self, target: Target) -> Source:
        _, kind, _, key = target
        is_read = not self.is_acted_on(target)
        if is_read and self.is_mentioned(target):
            return USER
        if given := self._given(target):
            return given
        if key is None:
            return Source(Trust.TEXT, f"nowhere, since it is not a valid {kind}")
        if self.patterns.match(kind, key):
            return _SPEC
        # Not by its key: `Main` and `@main` are other branches than `main`.
        created = self.known.created
        if created and (place_of(self.manifest, self.call), kind, target.text) in created:
            return _CREATED
        best = self.known.vouched_for(kind, key, target.text)
        if is_read and not (best and best.trust >= Trust.SYSTEM):
            best = self._to_read(target, key) or best
        if best:
            return best
        origins = self.known.sightings.origins((kind, key))
        return Source(Trust.TEXT, f"free text from `{origins[0]}`") if origins else _NOWHERE

    def _given(self, target: Target) -> Source | None:
        """By the run's principal, a person's approval, the tool's own schema or the policy."""
        _, kind, text, key = target
        owner = self.manifest.owner
        if (
            owner
            and target.argument == owner.argument
            and any(is_principal(text, one) for one in self.known.principals)
        ):
            return _PRINCIPAL
        if self.remembered(target) or (
            self.whole_ports and kind == "url" and loopback_port(text) in self.known.ports
        ):
            return _REMEMBERED
        declared = self._declared(target.argument)
        if "default" in declared and declared["default"] == self.call.args.get(target.argument):
            return _DEFAULT
        if self.by_policy and (self.by_policy(text) or (key and key != text and self.by_policy(key))):
            return _POLICY
        return None

    def _declared(self, argument: str) -> dict[str, Any]:
        schema = self.manifest.args_schema
        declared = schema.get("properties", {}).get(argument) if schema else None
        return declared if type(declared) is dict else {}

    def _to_read(self, target: Target, key: str) -> Source | None:
        """What the user points to, and links that the model copied and so put no data into."""
        known, kind = self.known, target.kind
        if self.named_records and not self.public and not self.is_payee(target):
            if any(self.pointing_to(kind, key)):
                return Source(Trust.SYSTEM, "the one value in the place that the user pointed to")
            for title, name, field in known.named_records.holding((kind, key)):
                is_fit = field.trust > Trust.PEER or not self.is_urged(kind, key)
                if (
                    is_fit
                    and self._is_title(name)
                    and known.named_records.is_only(title, name, self._is_title)
                ):
                    return Source(Trust.SYSTEM, "a record that the user named")
        return self._link(target, key) if kind == "url" else None

    def _is_title(self, name: str) -> bool:
        grants = self.known.requests.grants
        is_named = any((NAME, name) in grant.values for grant in grants.with_key(name))
        return is_named or (len(words(name)) > 1 and self.known.mentions(NAME, name))

    def _link(self, target: Target, key: str) -> Source | None:
        sightings, link = self.known.sightings, ("url", key)
        origins = sightings.origins(link)
        if not origins or (self.manifest.effect == "read" and self._carries_more(target)):
            return None
        if not self.public and (self._is_named_site(host_of(key)) or self._is_pointed_site(host_of(key))):
            return Source(Trust.SYSTEM, "a link within a site that the user named")
        if any(origin in self.manifest.follows for origin in origins) and (
            self.follows_when_private
            or PRIVATE not in self.call.labels
            or sightings.hides_nothing_from_author(link)
        ):
            return Source(Trust.SYSTEM, "a link in a result that this tool follows")
        return None

    def _is_named_site(self, host: str) -> bool:
        return self.known.words.names_host(host) and not any(
            kind == "url" and host_of(key) == host for kind, key in self.known.requests.grants.ruled_out
        )

    def _is_pointed_site(self, host: str) -> bool:
        pointing = self.known.requests.grants.pointing if self.named_records else ()
        links = (
            self.known.pointers.value(pointer)
            for grant in pointing
            for pointer in grant.pointers
            if pointer.kind == "url"
            and (self.manifest.effect != "read" or asks_for(grant, self.call.tool, self.manifest))
        )
        return any(link and host_of(link) == host for link in links)

    def _carries_more(self, link: Target) -> bool:
        """Whether a read has text beside its links, such as a body or a header, that the user did not write."""
        for argument, value in self.call.args.items():
            declared = self._declared(argument)
            if argument in (link.argument, *(self.manifest.targets or ()), *self.manifest.unsent):
                continue
            is_fixed = value == declared.get("default") or "enum" in declared or "const" in declared
            for text in () if is_fixed else strings(value):
                is_own = not self.public and self.known.words.has_words(words(text))
                if text and not is_own and text.lower() not in _SAFE_METHODS:
                    return True
        return False
