"""Who may call what, and whose things they see. Whatever takes a `service` may block on the store.

An operator's token (admin, approver or viewer) sees its tenant, or with no tenant, all of them.
An agent's token sees only its own runs. What a token may not see looks as if it did not exist.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from typing import Any

import orjson

from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.errors import UsageError
from checkrein.gateway.mcp.http import callers
from checkrein.gateway.mcp.http.messages import Refused
from checkrein.runtime.public import Unqualified
from checkrein.runtime.run import Run
from checkrein.server.service import Service
from checkrein.store import runs
from checkrein.store.tokens import Role, Token

__all__ = ["Refused"]

ADMINS: frozenset[Role] = frozenset({"admin"})
APPROVERS: frozenset[Role] = ADMINS | {"approver"}
OPERATORS: frozenset[Role] = APPROVERS | {"viewer"}
AGENTS: frozenset[Role] = ADMINS | {"agent"}
EVERY_ROLE: frozenset[Role] = OPERATORS | AGENTS

HIDDEN = "[hidden]"
FACTS_ROLE = "facts"

_NO_RUN = "There is no such run."
_NO_APPROVAL = "No approval with this id is waiting: it is unknown, answered or expired."


def authenticate(service: Service, bearer: str | None) -> Token:
    """The grants behind a token's text. Raises Refused."""
    return callers.authenticate(service.tokens, bearer)


def require_role(token: Token, roles: Collection[Role]) -> None:
    if token.role not in roles:
        raise Refused(403, f"This needs a token with the role {' or '.join(sorted(roles))}.")


def require_all_tenants(token: Token) -> None:
    """For what concerns the whole server."""
    if token.role not in OPERATORS or token.tenant is not None:
        raise Refused(403, "This concerns every tenant, so it needs an operator's token that has no tenant.")


def require_facts_role(token: Token) -> None:
    """A fact can meet a policy's rule as a role can, so an agent's token does not choose its own."""
    if token.role not in ADMINS and FACTS_ROLE not in token.further_roles:
        raise Refused(
            403, f"To state facts takes an admin's token, or one made with `--also-role {FACTS_ROLE}`."
        )


def sees(token: Token, tenant: str | None) -> bool:
    return token.tenant == tenant or (token.tenant is None and token.role in OPERATORS)


def may_see_content(token: Token) -> bool:
    """Whether it is shown the prompts, arguments and results of others."""
    return token.role in APPROVERS


def covers(token: Token, agent: str | None) -> bool:
    """An operator's token that names agents gets only their waiting calls and their content."""
    return not token.agents or agent in token.agents


def name_of(token: Token) -> str:
    """Who acted, for the audit log."""
    return token.principal or f"token:{token.id}"


def run_id(token: Token, id: str) -> str:
    """The stored id of the run that this token calls `id`. A stored id of its own stays as it is."""
    prefix = _prefix(token)
    return id if id.startswith(prefix) else prefix + id


def owns(token: Token, stored_id: str) -> bool:
    return stored_id.startswith(_prefix(token)) or stored_id == token.run


def open_run(
    service: Service, token: Token, id: str, agent: str | None = None, *, create: bool = True, **opening: Any
) -> Run:
    """The token's own run, as an agent that it is granted. `opening` is passed on to `Guard.run`."""
    require_role(token, AGENTS)
    agent, stored = callers.granted_agent(token, agent), run_id(token, id)
    if not create and _row(service, stored) is None:
        raise Refused(404, _NO_RUN)
    return service.guard_for(token, stored).run(
        id=stored, agent=agent, tenant=token.tenant, principal=token.principal, roles=token.roles, **opening
    )


def sees_run(token: Token, stored_id: str, tenant: str | None) -> bool:
    return sees(token, tenant) and (token.role in OPERATORS or owns(token, stored_id))


def find_run(service: Service, token: Token, id: str) -> runs.RunRow:
    """A run that the token may read, by its stored id or by the token's own name for it."""
    for stored in dict.fromkeys((run_id(token, id), id)):
        if (row := _row(service, stored)) and sees_run(token, row.id, row.tenant):
            return row
    raise Refused(404, _NO_RUN)


def sees_approval(token: Token, request: ApprovalRequest) -> bool:
    return covers(token, request.agent) and sees_run(token, request.run_id, request.tenant)


def list_approvals(service: Service, token: Token) -> list[ApprovalRequest]:
    """The calls that wait, oldest first. Their values are hidden unless the token may see content."""
    return [_shown(token, one) for one in service.guard.approvals.pending() if sees_approval(token, one)]


def get_approval(service: Service, token: Token, id: str) -> ApprovalRequest:
    try:
        request = service.guard.approvals.get(id)
    except UsageError:
        raise Refused(404, _NO_APPROVAL) from None
    if not sees_approval(token, request):
        raise Refused(404, _NO_APPROVAL)
    return _shown(token, request)


def why_not_approve(token: Token, request: ApprovalRequest) -> str | None:
    if token.role not in APPROVERS:
        return "A viewer sees no values and cannot answer."
    if request.second_person and token.principal is None:
        return "A second person must approve this, so it needs a token with a principal."
    return request.why_unqualified(name_of(token), token.roles)


def answer_approval(service: Service, token: Token, id: str, answer: Answer) -> None:
    """Who answers, and in which role, comes from the token, whatever `answer` says."""
    require_role(token, APPROVERS)
    request = get_approval(service, token, id)
    if answer.approved and (why := why_not_approve(token, request)):
        raise Refused(403, why)
    try:
        service.guard.approvals.answer(id, replace(answer, by=name_of(token), roles=token.roles))
    except Unqualified as error:
        raise Refused(403, str(error)) from None
    except UsageError:
        raise Refused(404, _NO_APPROVAL) from None


def _prefix(token: Token) -> str:
    """Tokens with one tenant and principal share their runs. A token with no principal shares nothing."""
    return _digest(token.tenant, token.principal, token.id if token.principal is None else None)


@lru_cache(maxsize=4096)
def _digest(*owner: str | None) -> str:
    return f"{sha256(orjson.dumps(owner)).hexdigest()[:24]}."


def _row(service: Service, stored_id: str) -> runs.RunRow | None:
    if not stored_id.isprintable():
        return None
    return service.store.read(lambda session: runs.find(session, stored_id))


def _shown(token: Token, request: ApprovalRequest) -> ApprovalRequest:
    if may_see_content(token):
        return request
    origins = tuple(replace(origin, value=HIDDEN) for origin in request.origins)
    return replace(
        request, args=dict.fromkeys(request.args, HIDDEN), origins=origins, asked=request.asked and HIDDEN
    )
