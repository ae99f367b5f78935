"""What the API's routes have in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from checkrein.gateway.mcp.http.messages import single
from checkrein.runtime.run import Run
from checkrein.server.access import open_run
from checkrein.server.routing import RequestContext

AGENT_HEADER = "Checkrein-Agent"

Inputs = Annotated[
    list[int] | None,
    Field(max_length=10_000, description="The events that this follows. By default, all before it."),
]


class Body(BaseModel):
    """An unknown field is an error, so nobody believes that a `tenant` or a misspelt key took effect."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")


def own_run(
    context: RequestContext, id: str | None = None, /, *, create: bool = False, **opening: Any
) -> Run:
    """The caller's run with this id, or else the one in the path."""
    agent = single(context.request.headers, AGENT_HEADER)
    return open_run(
        context.service, context.token, id or context.path["run"], agent, create=create, **opening
    )
