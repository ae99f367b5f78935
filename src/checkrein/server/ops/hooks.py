"""Hooks of coding agents that run on other machines."""

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from checkrein.core.errors import CheckreinError, UsageError
from checkrein.gateway.hooks.hosts import HOSTS
from checkrein.gateway.hooks.service import Conversations
from checkrein.gateway.hooks.workspaces import Roots, Workspace
from checkrein.gateway.mcp.http.callers import granted_agent
from checkrein.gateway.mcp.http.messages import single
from checkrein.runtime.run import Run
from checkrein.server.access import AGENTS, Refused, run_id
from checkrein.server.routing import JSON, RequestContext, endpoint, json_reply, refusal_for


class RemoteConversations(Conversations):
    """One token's. The word that the host's user agreed would come from that token, which cannot approve."""

    host_may_approve = False

    def __init__(self, context: RequestContext) -> None:
        self._guards, self._token = context.service.guards, context.token
        self._agent = granted_agent(context.token, single(context.request.headers, "Checkrein-Agent"))
        self._roots = self._guards.hook_roots

    def _answer(self, name: str, encoded: bytes) -> dict[str, object]:
        try:
            return super()._answer(name, encoded)
        except CheckreinError as error:
            raise UsageError(refusal_for(error).message) from None

    def _run_id(self, conversation: str) -> str:
        return run_id(self._token, conversation)

    def _root(self, folder: str) -> str:
        return folder

    def _run(self, id: str, roots: Roots) -> tuple[Workspace, Run]:
        token = self._token
        added = tuple(self._guards.get(token.tenant, id).spec.added_policies)
        workspace = self._guards.workspaces.get(roots, added)
        return workspace, workspace.guard.run(
            id=id, agent=self._agent, tenant=token.tenant, principal=token.principal, roles=token.roles
        )

    def _how_to_approve(self, approval: str) -> str:
        return f"Ask the user to have {approval} approved in the Checkrein console"


@endpoint("POST", "/v1/hooks/{host}", roles=AGENTS, summary="Answer a coding agent's hook event")
async def answer_hook(context: RequestContext) -> Response:
    if (host := context.path["host"]) not in HOSTS:
        raise Refused(404, f"The host must be one of {', '.join(HOSTS)}.")
    conversations = RemoteConversations(context)
    failed, output, why = await run_in_threadpool(conversations.answer, host, await context.request.body())
    if not failed:
        return Response(output, media_type=JSON)
    reason = why.decode().strip()
    if host != "claude-code":
        raise Refused(422, reason)
    # Its own HTTP hooks let the call run on any status of error.
    return json_reply({"decision": "block", "reason": reason, "continue": False, "stopReason": reason})
