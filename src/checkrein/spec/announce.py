"""Where approvals are announced."""

from hashlib import sha256
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from checkrein.parse.url import parse_url
from checkrein.spec.confine import Variable
from checkrein.spec.secrets import SecretName
from checkrein.spec.section import Section, Text, Tighter

Event = Literal["waiting", "answered", "expired"]


def _http_url(text: str) -> str:
    if not text.startswith(("https://", "http://")) or parse_url(text) is None:
        raise ValueError(
            "This is not an HTTP URL, or it holds credentials.", "Write it as `https://host/path`."
        )
    return text


class Receiver(Section):
    timeout_seconds: Annotated[float, Field(ge=0.001, le=60), Tighter.NEITHER] = 10
    retry_seconds: Annotated[
        list[Annotated[float, Field(ge=0, le=3600)]], Field(max_length=10), Tighter.NEITHER
    ] = [1, 5, 30]


class WebhookSettings(Receiver):
    url: Annotated[str, AfterValidator(_http_url), Tighter.NEITHER]
    secret: Annotated[SecretName, Tighter.NEITHER]
    events: Annotated[list[Event], Field(min_length=1), Tighter.NEITHER] = ["waiting"]

    @property
    def receiver_of_endings(self) -> str | None:
        """What the store knows this receiver by, if it wants to hear how approvals end."""
        return None if set(self.events) == {"waiting"} else sha256(self.url.encode()).hexdigest()


class Channel(Receiver):
    """An Apprise URL, which the vault's `secret` or the variable `env` holds."""

    secret: Annotated[SecretName | None, Tighter.NEITHER] = None
    env: Annotated[Variable | None, Tighter.NEITHER] = None
    content: Annotated[bool, Tighter.LOWER] = False
    tenants: Annotated[list[Text] | None, Tighter.FEWER] = None
    roles: Annotated[list[Text] | None, Tighter.FEWER] = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.secret is None) == (self.env is None):
            raise ValueError(
                "A channel needs either `secret` or `env`.",
                "Store its Apprise URL with `checkrein secrets set NAME`, and write `secret: NAME`.",
            )
        return self
