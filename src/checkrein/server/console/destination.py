"""The page that somebody wanted, which signing in leads back to."""

import re
from urllib.parse import urlsplit

from starlette.requests import Request

HOME = "/console"

# Printable ASCII with no backslash, and short enough for a cookie. So it is always a path on this server.
_PAGE = re.compile(r"/console(?!/sign-)(?:[/?#][!#-\[\]-~]{0,1400})?")


def checked(given: str | None) -> str:
    return given if given and _PAGE.fullmatch(given) else HOME


def of(request: Request) -> str:
    """For a request that was turned away. A form leads back to its page, and is not sent again."""
    if request.method == "GET":
        path, query = (request.scope[key].decode("latin-1") for key in ("raw_path", "query_string"))
    else:
        try:
            _, _, path, query, _ = urlsplit(request.headers.get("referer", ""))
        except ValueError:
            return HOME
    return checked(f"{path}?{query}" if query else path)
