"""The pages that a run has fetched. Their sites have seen those addresses, so a link to one tells them nothing new."""

import re
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

from checkrein.core.action import Action
from checkrein.core.values import as_data, strings
from checkrein.flow.sightings import Sightings
from checkrein.flow.targets import fetched_urls
from checkrein.spec.models import Manifest

_NAME = re.compile(r"\w++(?:[-.:]\w++)*+")
_HEADING = re.compile(r"(?<![^\n>])[^\n<>]{1,100}+(?![^\n<])")
_PUNCTUATION = re.compile(r"[^\w\s-]")


class Citations:
    """Calls are read when a reply first holds a link."""

    def __init__(self, sightings: Sightings) -> None:
        self._sightings = sightings
        self._unread: list[tuple[Manifest, Action, Any, bool]] = []
        self._pages: dict[str, list[_Page]] = {}

    def note(self, manifest: Manifest, call: Action, result: Any, *, doubtful: bool) -> None:
        """A call has succeeded. A `doubtful` one stands in a transcript, where a refusal looks like a result."""
        if manifest.effect == "read" and manifest.egress is not False and call.args:
            self._unread.append((manifest, call, result, doubtful))

    def holds(self, key: str) -> bool:
        """Whether a canonical URL names a fetched page, or a place in one.

        A page's scripts can read a fragment, so it must be one that the model copied.
        """
        while self._unread:
            self._read(*self._unread.pop())
        address, _, fragment = key.partition("#")
        if key in self._pages:
            return True
        pages = self._pages.get(address)
        return pages is not None and (self._was_seen(key) or any(page.has(fragment) for page in pages))

    def _read(self, manifest: Manifest, call: Action, result: Any, doubtful: bool) -> None:
        keys = [target.key for target in fetched_urls(manifest, call.args) if target.key]
        # Otherwise the result may hold words that this site never had.
        is_one_page = len(keys) == 1 and call.args.keys().isdisjoint(manifest.unsent)
        for key in keys:
            if not doubtful or self._was_seen(key):
                self._pages.setdefault(key, [])
                self._pages.setdefault(key.partition("#")[0], []).extend([_Page(result)] * is_one_page)

    def _was_seen(self, key: str) -> bool:
        return bool(self._sightings.origins(("url", key)))


class _Page:
    def __init__(self, content: Any) -> None:
        self._content = content

    def has(self, fragment: str) -> bool:
        name = unquote(fragment)
        return quote(name, safe=":") == fragment and name in self._anchors

    @cached_property
    def _anchors(self) -> set[str]:
        """Its words and ids, and its short lines as sites turn a heading into an anchor."""
        text = "\n".join(strings(as_data(self._content)))
        anchors = {*_NAME.findall(text), *_NAME.findall(text.lower())}
        for heading in _HEADING.findall(text):
            words = _PUNCTUATION.sub("", heading).split()
            anchors |= {"-".join(words).lower(), "_".join(words)}
        return anchors
