"""Finds a call's value in content that may spell it another way."""

import json
import re
from collections.abc import Iterable, Iterator

from checkrein.flow.kinds import canonical, is_opaque
from checkrein.flow.mentions import links_and_addresses

# Not within a longer word, address or host. In JSON, a line may end right before it.
_WHOLE = r"(?:(?<![a-z\d_])(?<![a-z\d][.+-])|(?<=\\[nrt]))(?:{})(?![a-z\d_]|[.-][a-z\d])"


def spelling_pattern(kind: str, value: str, texts: Iterable[str] = ()) -> re.Pattern[str]:
    """Matches `value` in any letter case, in text or its JSON. A link also matches as `texts` write it."""
    key = canonical(kind, value)
    if key and kind in ("iban", "phone"):
        return re.compile(_WHOLE.format("[ ().-]{0,2}".join(map(re.escape, key))), re.IGNORECASE)
    forms = {value.strip() or value}
    if key and kind == "url":
        forms.update(_links_to(key, texts))
    elif key and not is_opaque(kind):
        forms.add(key)
    forms.update([json.dumps(form, ensure_ascii=False)[1:-1] for form in forms])
    longest_first = sorted(forms, key=len, reverse=True)
    return re.compile(_WHOLE.format("|".join(map(re.escape, longest_first))), re.IGNORECASE)


def _links_to(key: str, texts: Iterable[str]) -> Iterator[str]:
    for kind, written in {mention for text in texts for mention in links_and_addresses(text)}:
        found = kind == "url" and canonical("url", written.replace("&amp;", "&"))
        if found and key in (found, found.partition("#")[0]):
            yield written
