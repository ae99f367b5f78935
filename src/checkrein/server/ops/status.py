"""The state of one replica: probes, metrics, and the reload of its spec."""

from typing import Literal

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from checkrein.core.errors import SpecError
from checkrein.review.doctor import DoctorFinding, Protection, examine, is_ready, protection, with_chain
from checkrein.server.access import ADMINS, EVERY_ROLE, OPERATORS, Refused, name_of, require_all_tenants
from checkrein.server.meter import decision_lines, family
from checkrein.server.routing import PUBLIC, RequestContext, endpoint, json_reply
from checkrein.store.chain_watch import ChainState

_PROMETHEUS = "text/plain; version=0.0.4"


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class InForce(BaseModel):
    """The digests of the spec and of its own policy."""

    spec: str
    policy: str | None


class SecurityReadiness(BaseModel):
    ready: bool
    protection: Protection
    chain: ChainState
    findings: list[DoctorFinding]


@endpoint("GET", "/v1/health", roles=PUBLIC, summary="Whether the process answers", reply=Health)
async def health(context: RequestContext) -> Health:
    return Health()


@endpoint("GET", "/v1/ready", roles=EVERY_ROLE, summary="Whether the store takes writes", reply=InForce)
def readiness(context: RequestContext) -> InForce:
    context.service.store.check_writable()
    return _in_force(context)


@endpoint(
    "GET",
    "/v1/ready/security",
    roles=OPERATORS,
    summary="The doctor's findings, with status 409 if one is an error",
    reply=SecurityReadiness,
)
def security_readiness(context: RequestContext) -> Response:
    require_all_tenants(context.token)
    chain = context.service.chain.latest()
    findings = with_chain(examine(context.service.guard, chain=False), chain.fault)
    ready = is_ready(findings)
    reply = {"ready": ready, "protection": protection(findings), "chain": chain.state, "findings": findings}
    return json_reply(reply, 200 if ready else 409)


@endpoint("GET", "/v1/metrics", roles=OPERATORS, summary="Metrics for Prometheus", media=_PROMETHEUS)
async def metrics(context: RequestContext) -> Response:
    require_all_tenants(context.token)
    service = context.service
    waiting = len(await run_in_threadpool(service.guard.approvals.pending))
    reloads = [({"outcome": outcome}, count) for outcome, count in service.reloads.items()]
    lines = (
        *service.meter.lines(),
        *decision_lines(),
        *family("approvals_waiting", "gauge", "Calls that wait, on all replicas.", [({}, waiting)]),
        *family("reloads_total", "counter", "Reloads of the spec.", reloads),
        *family("spec_info", "gauge", "The spec in force.", [({"digest": service.guard.spec.digest}, 1)]),
    )
    return Response("".join(lines), media_type=_PROMETHEUS)


@endpoint("POST", "/v1/reload", roles=ADMINS, summary="Read this replica's spec again", reply=InForce)
def reload_spec(context: RequestContext) -> InForce:
    require_all_tenants(context.token)
    try:
        context.service.reload(by=name_of(context.token))
    except SpecError as error:
        raise Refused(422, f"The old spec stays in force. {error}") from None
    return _in_force(context)


def _in_force(context: RequestContext) -> InForce:
    guard = context.service.guard
    return InForce(spec=guard.spec.digest, policy=guard.policy.program.digest if guard.policy else None)


ROUTES = [health, readiness, security_readiness, metrics, reload_spec]
