"""Where a waiting approval is announced."""

from typing import Annotated

from pydantic import AfterValidator, Field

from checkrein.parse.url import parse_url
from checkrein.spec.secrets import SecretName
from checkrein.spec.section import Section, Tighter


def _http_url(text: str) -> str:
    if not text.startswith(("https://", "http://")) or parse_url(text) is None:
        raise ValueError(
            "This is not an HTTP URL, or it holds credentials.", "Write it as `https://host/path`."
        )
    return text


class WebhookSettings(Section):
    url: Annotated[str, AfterValidator(_http_url), Tighter.NEITHER]
    secret: Annotated[SecretName, Tighter.NEITHER]
    timeout_seconds: Annotated[float, Field(ge=0.001, le=60), Tighter.NEITHER] = 10
    retry_seconds: Annotated[
        list[Annotated[float, Field(ge=0, le=3600)]], Field(max_length=10), Tighter.NEITHER
    ] = [1, 5, 30]
