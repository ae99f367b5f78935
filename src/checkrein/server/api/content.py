"""Scanning and masking text."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field, with_config

from checkrein.core.errors import UsageError
from checkrein.core.finding import Category, Sensitivity
from checkrein.core.values import Unreadable
from checkrein.server.access import AGENTS
from checkrein.server.api.common import AGENT_HEADER, Body, own_run
from checkrein.server.routing import RequestContext, endpoint


class Scan(Body):
    text: str
    only: list[Category] | None = None
    sensitivity: Sensitivity | None = None


class Mask(Body):
    value: Any = Field(description="Text, or any JSON.")


@with_config(title="Finding")
@dataclass(slots=True)
class ScanFinding:
    """`start` and `end` count Unicode code points."""

    category: Category
    kind: str
    start: int
    end: int


@dataclass(slots=True)
class Masked:
    value: Any


@endpoint(
    "POST",
    "/v1/scan",
    roles=AGENTS,
    summary="Find personal data, secrets and injected instructions",
    body=Scan,
    reply=list[ScanFinding],
)
def scan(context: RequestContext) -> list[ScanFinding]:
    body, guard = context.body, context.service.guard_for(context.token)
    return [ScanFinding(*found) for found in guard.scan(body.text, body.only, sensitivity=body.sensitivity)]


@endpoint("POST", "/v1/mask", roles=AGENTS, summary="Mask a value as for a log", body=Mask, reply=Masked)
def mask(context: RequestContext) -> Masked:
    try:
        return Masked(context.service.guard_for(context.token).mask(context.body.value))
    except Unreadable as fault:
        raise UsageError(f"The value {fault}.") from None


@endpoint(
    "POST",
    "/v1/runs/{run}/mask",
    roles=AGENTS,
    summary="Mask a value with the run's placeholders",
    body=Mask,
    reply=Masked,
    headers=[AGENT_HEADER],
)
def mask_in_run(context: RequestContext) -> Masked:
    return Masked(own_run(context).mask(context.body.value))


ROUTES = [scan, mask, mask_in_run]
