"""Where people reach the console."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from checkrein.parse.url import parse_url
from checkrein.spec.section import Section, Tighter


def _origin(text: str) -> str:
    url = parse_url(text) if text.startswith(("https://", "http://")) else None
    parts = urlsplit(url.href if url else "")
    if not url or parts.path.rstrip("/") not in ("", "/console") or parts.query or parts.fragment:
        raise ValueError("This is not a server's address.", "Write it as `https://host`, with no path.")
    return f"{parts.scheme}://{parts.netloc}"


class Console(Section):
    url: Annotated[Annotated[str, AfterValidator(_origin)] | None, Tighter.NEITHER] = None
