"""Where people reach the console, and who may sign in through the identity provider."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from checkrein.parse.url import parse_url
from checkrein.spec.mcp import Scope
from checkrein.spec.secrets import SecretName
from checkrein.spec.section import Section, Text, Tighter

SESSION_SECONDS = 12 * 3600


def _origin(text: str) -> str:
    url = parse_url(text) if text.startswith(("https://", "http://")) else None
    parts = urlsplit(url.href if url else "")
    if not url or parts.path.rstrip("/") not in ("", "/console") or parts.query or parts.fragment:
        raise ValueError("This is not a server's address.", "Write it as `https://host`, with no path.")
    return f"{parts.scheme}://{parts.netloc}"


def _further_role(name: str) -> str:
    if name in ("admin", "approver", "viewer", "agent"):
        raise ValueError(f"`{name}` is not a further role.", "Write it under `role`.")
    return name


class Group(Section):
    """What a group's members get, as a token would. Without a `role`, it only adds `also_roles`."""

    group: Annotated[Text, Tighter.NEITHER]
    role: Annotated[Literal["admin", "approver", "viewer"] | None, Tighter.NEITHER] = None
    tenant: Annotated[Text | None, Tighter.NEITHER] = None
    all_tenants: Annotated[bool, Tighter.LOWER] = False
    agents: Annotated[list[Text], Tighter.NEITHER] = []
    also_roles: Annotated[list[Annotated[Text, AfterValidator(_further_role)]], Tighter.FEWER] = []

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.tenant and self.all_tenants:
            raise ValueError("`tenant` and `all_tenants` contradict each other.", "Remove one of them.")
        if not self.role and (self.agents or self.all_tenants or not self.also_roles):
            raise ValueError("This group needs a `role`.", "Write `admin`, `approver` or `viewer`.")
        return self


class SignIn(Section):
    """The console as a client of the identity provider. `client_secret` is a name in the vault."""

    client_id: Annotated[str, Field(pattern=r"^[!-~]{1,2000}$"), Tighter.NEITHER]
    client_secret: Annotated[SecretName | None, Tighter.NEITHER] = None
    scopes: Annotated[list[Scope] | None, Tighter.NEITHER] = None
    groups: Annotated[list[Group], Field(min_length=1), Tighter.NEITHER]
    session_seconds: Annotated[int, Field(ge=60, le=SESSION_SECONDS), Tighter.LOWER] = SESSION_SECONDS


class Console(Section):
    url: Annotated[Annotated[str, AfterValidator(_origin)] | None, Tighter.NEITHER] = None
    sign_in: Annotated[SignIn | None, Tighter.NEITHER] = None
