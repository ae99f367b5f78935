"""Values that the model put into a call keep their origin when a result hands them back."""

from checkrein.core.action import Action
from checkrein.core.values import leaves
from checkrein.flow.kinds import as_text, canonical, is_opaque, name_key
from checkrein.flow.sightings import Value, values_in
from checkrein.spec.models import Manifest

_LONGEST_NAME = 200


class Echoes:
    def __init__(self) -> None:
        # What side effects stored after untrusted content. Any later read could return it.
        self._written: set[str] = set()
        self._last: tuple[Action, set[str]] | None = None

    def note_written(self, manifest: Manifest, call: Action) -> None:
        self._written |= self._supplied(manifest, call)

    def without(self, values: set[Value], manifest: Manifest, call: Action) -> set[Value]:
        """Those of `values` that came neither from this call's arguments nor from an earlier write."""
        supplied = self._supplied(manifest, call) if call.args and values else ()
        return {
            (kind, key)
            for kind, key in values
            if (folded := key.lower() if is_opaque(kind) else key) not in supplied
            and folded not in self._written
        }

    def _supplied(self, manifest: Manifest, call: Action) -> set[str]:
        if self._last is None or self._last[0] is not call:
            self._last = call, _values_of(manifest, call)
        return self._last[1]


def _values_of(manifest: Manifest, call: Action) -> set[str]:
    """Every canonical value that could be read out of a call's arguments."""
    texts = []
    for argument, value in call.args.items():
        # A page size or an amount is not an id that happens to be the same number.
        counts = "id" in argument.lower() or argument in (manifest.targets or ())
        texts += (
            [value]
            if type(value) is str
            else [as_text(leaf) for leaf in leaves(value) if counts or type(leaf) is str]
        )
    found = {key for _, key in values_in(texts)[0]}
    for text in texts:
        if len(text) <= _LONGEST_NAME:
            found.add(name_key(text))
            if not text.replace(" ", "").isalpha():
                found.update(filter(None, (canonical(kind, text) for kind in ("iban", "phone", "path"))))
    return found
