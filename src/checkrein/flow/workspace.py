"""A user who asks a coding agent for a change means the files of the conversation's workspace."""

import html
import re
from collections.abc import Iterator, Set

from checkrein.core.action import Target
from checkrein.core.grant import Grant, Value
from checkrein.core.values import strings
from checkrein.flow.kinds import canonical
from checkrein.flow.tracing import Tracer

_CHANGES = frozenset(("change", "create", "add"))
# As a browser reads a link: a backslash is a slash, `https:` needs none, and tabs and line ends do not count.
_SLASHES = r"/[\t\r\n]*+/[\t\r\n]*+|[/\\]{2,4}(?=[\w@:%-]{1,200}+\.\w)"
_LINK = re.compile(
    rf"""(?:(?:\b[a-z]{{2,5}}:|(?<=["'`=(])|(?<=["'`=(] ))(?:{_SLASHES})|\bhttps?:(?!//))[^\s"'`<>()]+""",
    re.I,
)
# With these, a page adds data to a link that traces.
_SENDS = re.compile(
    r"<(?:base|form)\b|\bformaction\b|\bnew (?:Image|EventSource|RTCPeerConnection)\b|\bwindow\.open\b"
    r"|\.(?:src|href|location)\s*+\+?=(?!=)|\blocation\.(?:assign|replace)\b",
    re.I,
)


def changing_workspace(tracer: Tracer, key: str, spellings: Set[Value]) -> Iterator[Grant]:
    """The requests that cover a local write to a path, as if they had named the workspace's folder."""
    known, manifest = tracer.known, tracer.manifest
    is_local = manifest.effect == "write" and manifest.egress is False and not manifest.publishes
    is_within = not spellings.isdisjoint(("path", folder) for folder in known.workspace)
    if not (is_local and is_within) or manifest.reaches("high"):
        return
    grants = known.requests.grants
    is_ruled_out = any(f"/{name.strip('/')}/".lower() in f"{key}/".lower() for _, name in grants.ruled_out)
    if not (is_ruled_out or _may_plant_code(tracer)):
        asking = grants.for_action(tracer.call.tool, manifest)
        yield from (grant for grant in asking if grant.tools or grant.actions & _CHANGES)


def _may_plant_code(tracer: Tracer) -> bool:
    """A browser or a test may run what is written, and nothing checks what that sends."""
    from checkrein.parse.shell.code import signs_in  # loads the program tables

    targets = tracer.manifest.targets or ()
    text = "\n".join(strings([value for name, value in tracer.call.args.items() if name not in targets]))
    links = (Target("", "url", link, canonical("url", link)) for link in _LINK.findall(html.unescape(text)))
    return bool(signs_in(text) or _SENDS.search(text)) or not all(map(tracer.traces, links))
