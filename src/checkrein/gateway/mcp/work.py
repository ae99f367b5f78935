"""Runs the gateway's steps so that a request gets its response whatever happens."""

import logging
from collections.abc import Callable
from threading import Thread
from traceback import extract_tb

from checkrein.core.approval import approve_command
from checkrein.core.errors import ApprovalRequired, CheckreinError
from checkrein.gateway.mcp.client import Request
from checkrein.runtime.mcp.jsonrpc import INTERNAL_ERROR, RpcError
from checkrein.runtime.mcp.parts import failure

log = logging.getLogger("checkrein")

# Outside the range that JSON-RPC reserves.
REFUSED = -31000


def refusal(error: CheckreinError, state: str | None = None) -> RpcError:
    if not isinstance(error, ApprovalRequired):
        return RpcError(REFUSED, str(error))
    command = approve_command(error.approval_id, state)
    return RpcError(REFUSED, f"{error} Ask the user to run `{command}`, then repeat the same call.")


def attempt(request: Request, step: Callable[[], None]) -> None:
    try:
        step()
    except RpcError as error:
        request.fail(error)
    except CheckreinError as error:
        if request.method == "tools/call":  # a model is shown results, but not always errors
            request.reply(failure(refusal(error, request.state).message))
        else:
            request.fail(refusal(error, request.state))
    except Exception as error:  # noqa: BLE001 - the client would wait for ever, and a traceback may hold content
        message = f"The gateway failed with {type(error).__name__}. Please report it as a bug."
        place = extract_tb(error.__traceback__)[-1]
        log.error("%s It was raised at %s:%s.", message, place.filename, place.lineno)
        request.fail(RpcError(INTERNAL_ERROR, message))


def aside(request: Request, step: Callable[[], None]) -> None:
    """For a step that may wait: for a person, a hook or a server."""
    Thread(target=attempt, args=(request, step), daemon=True).start()
