"""What a notification says about a waiting call."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from checkrein.core.approval import ApprovalRequest
from checkrein.core.codes import catalogue
from checkrein.parse.text import visible

_LONGEST_NAME, _LONGEST_VALUE, _MOST_ARGUMENTS, _MOST_REASONS = 80, 160, 6, 3
# Services differ in their markup, and some have no escapes. So whatever could be markup in one of them,
# or start a mention, an emoji or a link, gives way to its full-width form.
_ACTIVE = re.compile(r"[!#&*<=>@\[\\\]^`{|}~]|:(?=\S)|(?<![^\W_])_|_(?![^\W_])")
_FULL_WIDTH = 0xFEE0
_DOT_IN_HOST = re.compile(r"(?<=\w)[.。．｡](?=\w*[^\W\d])|(?<=\d)\.(?=\d+\.\d)")


class Message(NamedTuple):
    title: str
    lines: list[str]
    link: str | None

    def text(self) -> str:
        return "\n".join([*self.lines, *filter(None, [self.link])])

    def markdown(self) -> str:
        return "\n\n".join([*self.lines, *([f"[Open the call]({self.link})"] if self.link else [])])


def describe(request: ApprovalRequest, console: str | None, mask: Callable[[Any], Any] | None) -> Message:
    """Content is shown only with a `mask` to put it through."""
    agent = f"The agent {inert(request.agent)}" if request.agent else "An agent"
    tenant = f" of {inert(request.tenant)}" if request.tenant else ""
    role = f" from somebody with the role {inert(request.role)}" if request.role else ""
    until = datetime.fromtimestamp(request.expires, UTC).strftime("%Y-%m-%d %H:%M UTC")
    lines = [
        f"{agent}{tenant} wants to call {inert(request.tool)}, and needs approval{role} by {until}.",
        *_reasons(request),
        *(_content(request, mask) if mask else ()),
        *([] if console else [f"To see it, run: checkrein approvals show {request.id}"]),
    ]
    link = console and f"{console}/console/approvals/{request.id}"
    return Message(f"Approval needed: {inert(request.tool)}", lines, link)


def inert(text: str, longest: int = _LONGEST_NAME) -> str:
    """`text` on one line, with nothing in it that a chat service or a mail program would act on."""
    shown = visible(" ".join(text[: 4 * longest].split()))
    if len(shown) > longest or len(text) > 4 * longest:
        shown = f"{shown[:longest]}…"
    return _DOT_IN_HOST.sub("[.]", _ACTIVE.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH), shown))


def _reasons(request: ApprovalRequest) -> Iterator[str]:
    """From the catalogue, since a reason's own message may quote the call."""
    for code in list(dict.fromkeys(reason.code for reason in request.reasons))[:_MOST_REASONS]:
        known = catalogue().get(code)
        yield f"Why: {known.cause.replace('`', '') if known else inert(code)}"


def _content(request: ApprovalRequest, mask: Callable[[Any], Any]) -> Iterator[str]:
    if request.asked:
        yield f"The user asked: {inert(mask(request.asked), _LONGEST_VALUE)}"
    arguments = list(mask(request.args).items())
    for name, value in arguments[:_MOST_ARGUMENTS]:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield f"Argument {inert(name)}: {inert(text, _LONGEST_VALUE)}"
    if more := len(arguments[_MOST_ARGUMENTS:]):
        yield f"And {more} more."
