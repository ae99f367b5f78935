"""Values that the model put into a call keep their origin when a result hands them back."""

from collections.abc import Callable

from checkrein.core.action import Action
from checkrein.core.grant import Value
from checkrein.core.graph import PRIVATE
from checkrein.core.values import leaves, strings
from checkrein.flow.kinds import as_text, canonical, is_opaque, name_key
from checkrein.flow.sightings import values_in
from checkrein.flow.targets import fetched_urls
from checkrein.flow.user_words import host_of
from checkrein.spec.models import Manifest

_LONGEST_NAME = 200


class Echoes:
    """Links and addresses are kept apart from other values, which most results never give reason to read."""

    def __init__(self) -> None:
        self._links, self._names = _Supplied(_links_in), _Supplied(_names_in)

    def note_written(self, manifest: Manifest, call: Action) -> None:
        """A side effect stores its arguments after untrusted content. Any later read could return them."""
        self._links.unread.append((manifest, call))
        self._names.unread.append((manifest, call))

    def without(self, values: set[Value], manifest: Manifest, call: Action) -> set[Value]:
        """Those of `values` that came neither from this call's arguments nor from an earlier write."""
        values = self._links.without(values, manifest, call)
        has_names = any(kind not in ("url", "email") for kind, _ in values)
        return self._names.without(values, manifest, call) if has_names else values


def without_respelt(values: set[Value], manifest: Manifest, call: Action) -> set[Value]:
    """A server may tidy or escape a link that it repeats, so that it matches none that the model wrote.

    Once there is private data to put into one, no link counts whose site the call spelt out and did not fetch.
    """
    if PRIVATE not in call.labels or call.lines:
        return values
    fetched = {*manifest.unsent, *(target.argument for target in fetched_urls(manifest, call.args))}
    text = "\n".join(strings([value for name, value in call.args.items() if name not in fetched])).lower()
    hosts = {host_of(key) for kind, key in values if kind == "url"} if text else ()
    spelt = {host for host in hosts if any(host + mark in text for mark in "/?#:\\")}
    return (
        {(kind, key) for kind, key in values if kind != "url" or host_of(key) not in spelt}
        if spelt
        else values
    )


class _Supplied:
    """The canonical values that `read` finds in calls' arguments. Writes are read when first needed."""

    def __init__(self, read: Callable[[list[str]], set[str]]) -> None:
        self.unread: list[tuple[Manifest, Action]] = []
        self._read, self._written = read, set[str]()

    def without(self, values: set[Value], manifest: Manifest, call: Action) -> set[Value]:
        if not values:
            return values
        was_written = bool(self.unread) and self.unread[-1][1] is call
        while self.unread:
            self._written |= self._read(_texts(*self.unread.pop()))
        supplied = self._read(_texts(manifest, call)) if call.args and not was_written else ()
        return {
            (kind, key)
            for kind, key in values
            if (folded := key.lower() if is_opaque(kind) else key) not in supplied
            and folded not in self._written
        }


def _texts(manifest: Manifest, call: Action) -> list[str]:
    texts = []
    for argument, value in call.args.items():
        if type(value) is str:
            texts.append(value)
        else:
            # A page size or an amount is not an id that happens to be the same number.
            counts = "id" in argument.lower() or argument in (manifest.targets or ())
            texts += [as_text(leaf) for leaf in leaves(value) if counts or type(leaf) is str]
    return texts


def _links_in(texts: list[str]) -> set[str]:
    return {key for _, key in values_in(texts)[0]}


def _names_in(texts: list[str]) -> set[str]:
    found = set()
    for text in texts:
        if len(text) <= _LONGEST_NAME:
            found.add(name_key(text))
            if not text.replace(" ", "").isalpha():
                found.update(filter(None, (canonical(kind, text) for kind in ("iban", "phone", "path"))))
    return found
