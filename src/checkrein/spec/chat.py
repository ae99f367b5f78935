"""Settings for model calls: the limits of the chat loop, and the providers of the gateway and the reader."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from checkrein.parse.url import parse_url
from checkrein.spec.secrets import SecretName
from checkrein.spec.section import Section, Text, Tighter


class Chat(Section):
    max_steps: Annotated[int, Field(ge=1, le=1000), Tighter.LOWER] = 25
    max_calls: Annotated[int, Field(ge=1, le=1000), Tighter.LOWER] = 64
    max_output_tokens: Annotated[int, Field(ge=1, le=1_000_000), Tighter.LOWER] = 4096
    spill_chars: Annotated[int, Field(ge=1000, le=100_000_000), Tighter.NEITHER] = 40_000
    keep_results: Annotated[int, Field(ge=1, le=1_000_000), Tighter.NEITHER] = 20


def _base_url(text: str) -> str:
    if not text.startswith(("https://", "http://")) or parse_url(text) is None or {"?", "#"} & {*text}:
        raise ValueError(
            "This is not an HTTP URL, or it holds credentials or a query.",
            "Write the base URL that the provider's SDK takes.",
        )
    return text


class Provider(Section):
    """An upstream model provider.

    `models`, `tenants` and `agents` are globs. The first provider that fits a request gets it.
    """

    api: Annotated[Literal["openai", "anthropic"], Tighter.NEITHER]
    url: Annotated[str, AfterValidator(_base_url), Tighter.NEITHER]
    secret: Annotated[SecretName | None, Tighter.NEITHER] = None
    models: Annotated[list[Text], Field(min_length=1), Tighter.FEWER]
    tenants: Annotated[list[Text] | None, Tighter.FEWER] = None
    agents: Annotated[list[Text] | None, Tighter.FEWER] = None

    def offers(self, model: str, tenant: str | None, agent: str | None) -> bool:
        return _listed(model, self.models) and self.serves(tenant, agent)

    def serves(self, tenant: str | None, agent: str | None) -> bool:
        return _listed(tenant, self.tenants) and _listed(agent, self.agents)


def _listed(name: str | None, globs: Iterable[str] | None) -> bool:
    return globs is None or (name is not None and any(fnmatchcase(name, glob) for glob in globs))
