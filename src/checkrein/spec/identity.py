"""The identity provider, which the MCP gateway and the console share."""

from typing import Annotated

from checkrein.spec.mcp import Identifier
from checkrein.spec.section import Section, Text, Tighter


class Claims(Section):
    """The claims of a token that say who somebody is."""

    principal: Annotated[Text, Tighter.NEITHER] = "sub"
    tenant: Annotated[Text | None, Tighter.NEITHER] = None
    agents: Annotated[Text | None, Tighter.NEITHER] = None
    roles: Annotated[Text | None, Tighter.NEITHER] = None


class Identity(Section):
    issuer: Annotated[Identifier, Tighter.NEITHER]
    claims: Claims = Claims()
