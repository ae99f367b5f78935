"""Tells a result that shows only source code from one that may show configuration, by the names of its files."""

import re
from collections.abc import Iterable
from posixpath import basename, splitext

_CONFIGURATION = re.compile(
    r"\.(?:env|vars|ya?ml|toml|ini|cfg|cnf|conf|config|properties|json[c5]?|xml|plist|tfvars|hcl|secrets?|key"
    r"|txt|log|csv|local|bak|orig|old)(?:\.|\Z)|\A(?:wp-config\.php|local_settings\.py|secrets?\.\w+)\Z",
    re.IGNORECASE,
)
# As a search puts it before a match, or a diff above its lines.
_FILE_OF_LINE = re.compile(
    r"^(?:\+\+\+ b/|--- a/)(\S+)|^([\w./@+-]{0,300}\.[A-Za-z]\w{0,11})[:-]", re.MULTILINE
)


def shows_only_source(paths: Iterable[str], output: Iterable[str]) -> bool:
    """`paths` are those that the call names. In `output`, a line may name the file that it is from."""
    names = {name for name in map(basename, paths) if "." in name.rstrip(".")}
    names.update(basename(a or b) for text in output for a, b in _FILE_OF_LINE.findall(text))
    return bool(names) and all(splitext(name)[1] and not _CONFIGURATION.search(name) for name in names)
