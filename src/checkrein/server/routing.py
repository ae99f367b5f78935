"""The one kind of route. It cannot be made without its roles and its description.

    @endpoint("POST", "/v1/things/{id}", roles=ADMINS, summary="Change a thing", body=Change, reply=Thing)
    def change_thing(context: RequestContext) -> Thing: ...

A plain handler runs in a thread, and an async one on the event loop, where it must not touch the store.
It returns a Response or any other ASGI application, or data to be sent as JSON. It may raise `Refused`.
"""

import inspect
import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from checkrein.core.errors import CheckreinError, Denied, UsageError
from checkrein.gateway.mcp.http.callers import bearer
from checkrein.server.access import Refused, authenticate, require_role
from checkrein.server.service import Service
from checkrein.store.tokens import Role, Token

PUBLIC: Literal["public"] = "public"
JSON = "application/json"
SMALL_BYTES = 8192

log = logging.getLogger("checkrein")


@dataclass(slots=True, repr=False)
class RequestContext:
    """One request that was let in. `body` and `query` are instances of the route's models."""

    request: Request
    service: Service
    token: Token = field(init=False)  # unset on a public route
    body: Any = None
    query: Any = None

    @property
    def path(self) -> dict[str, Any]:
        return self.request.path_params


def json_reply(data: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(data, inf_nan_mode="null"), status, headers, JSON)


def json_refusal(request: Request, refusal: Refused) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(refusal.status)
    return json_reply({"error": {"message": refusal.message}}, refusal.status, refusal.headers or headers)


def by_bearer(service: Service, request: Request) -> Token:
    return authenticate(service, bearer(request.headers))


@dataclass(frozen=True, kw_only=True, eq=False)
class Operation:
    """`identify` only reads, and says who is calling. `refuse` words an error for this route's clients.

    `reply` is the type of a JSON reply, and `media` is for any other. Without `body`, the handler reads it.
    `headers` are optional ones, for the description.
    """

    handler: Callable[[RequestContext], Any]
    roles: Collection[Role] | Literal["public"]
    summary: str
    body: type[BaseModel] | None = None
    query: type[BaseModel] | None = None
    reply: Any = None
    status: int = 200
    media: str = JSON
    headers: Collection[str] = ()
    identify: Callable[[Service, Request], Token] = by_bearer
    refuse: Callable[[Request, Refused], Response] = json_refusal

    def __post_init__(self) -> None:
        if not (self.roles and self.summary):
            raise UsageError("A route needs its roles and a summary.")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive, send)
        try:
            result = await self._serve(RequestContext(request, scope["app"].state.service))
        except ClientDisconnect:
            return
        except (Refused, CheckreinError) as error:
            result = self.refuse(request, refusal_for(error))
        await (result if callable(result) else json_reply(result, self.status))(scope, receive, send)

    async def _serve(self, context: RequestContext) -> Any:
        request = context.request
        is_async = inspect.iscoroutinefunction(self.handler)
        if _is_small(request) and not is_async:  # one trip to a thread does it all
            return await run_in_threadpool(
                self._serve_whole, context, await request.body() if self.body else b""
            )
        if self.roles != PUBLIC:  # before a stranger's large body is read
            await run_in_threadpool(self._admit, context)
        self._parse(context, await request.body() if self.body else b"")
        return await (self.handler(context) if is_async else run_in_threadpool(self.handler, context))

    def _serve_whole(self, context: RequestContext, body: bytes) -> Any:
        self._admit(context)
        self._parse(context, body)
        return self.handler(context)

    def _parse(self, context: RequestContext, body: bytes) -> None:
        if self.query:
            context.query = read_query(self.query, context.request)
        try:
            if self.body:
                context.body = self.body.model_validate_json(body or b"{}")
        except ValidationError as error:
            raise Refused(422, _faults(error)) from None

    def _admit(self, context: RequestContext) -> None:
        if not isinstance(self.roles, str):
            context.token = self.identify(context.service, context.request)
            context.service.rates.spend(context.token)
            require_role(context.token, self.roles)


class Endpoint(Route):
    def __init__(self, methods: str, path: str, operation: Operation) -> None:
        super().__init__(path, operation, methods=methods.split(), name=operation.handler.__name__)
        self.verbs, self.operation = methods.split(), operation


def endpoint(
    methods: str, path: str, *, roles: Collection[Role] | Literal["public"], summary: str, **more: Any
) -> Callable[[Callable[[RequestContext], Any]], Endpoint]:
    """`methods` is one, or several with spaces between. `more` are the other fields of an Operation."""
    return lambda handler: Endpoint(
        methods, path, Operation(handler=handler, roles=roles, summary=summary, **more)
    )


def read_query(model: type[BaseModel], request: Request) -> BaseModel:
    try:
        return model.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise Refused(422, _faults(error)) from None


def refusal_for(error: Refused | CheckreinError) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, UsageError | Denied):
        return Refused(403 if isinstance(error, Denied) else 400, str(error))
    log.error("The server cannot serve a request. %s", error)
    return Refused(503, "The server cannot serve this now. See its log.")


def _is_small(request: Request) -> bool:
    length = request.headers.get("content-length", "0")
    return length.isdecimal() and int(length) <= SMALL_BYTES and "transfer-encoding" not in request.headers


def _faults(error: ValidationError) -> str:
    """Only the first step of a fault's place is named, since deeper ones are the client's content."""
    faults = error.errors(include_input=False, include_url=False)[:5]
    return " ".join(f"`{str((one['loc'] or ['body'])[0])[:40]}`: {one['msg']}." for one in faults)
