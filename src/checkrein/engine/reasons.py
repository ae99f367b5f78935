"""Why the engine itself, and not one of its checks, refuses a call."""

from checkrein.core.decision import Reason
from checkrein.core.errors import Denied, LimitPassed, StoreError
from checkrein.core.values import Unreadable

UNKNOWN_TOOL = Reason.deny(
    "manifest.unknown_tool",
    "This tool has no manifest.",
    suggestion="Add it under `tools` in the spec, or declare it with `@guard.tool`.",
)
MISFIT = Reason.deny(
    "schema.invalid", "The arguments do not fit the tool's parameters.", suggestion="Correct the arguments."
)
NO_RUN = Reason.deny(
    "run.missing",
    "The tool was called outside a run.",
    suggestion="Call it inside `with guard.run(prompt):`. In another thread, enter `with run:` there too.",
)
RUN_CLOSED = Reason.deny("run.closed", "The run has ended.", suggestion="Start a new run.")
REJECTED = Reason.deny("approval.rejected", "An approver refused this call.", suggestion="Do not repeat it.")
REJECTED_BEFORE = Reason.ask(
    "approval.rejected_before",
    "This very call was put to a person earlier in the run, and was not approved.",
    suggestion="Do not repeat it, unless that person now approves it.",
)
UNCONFIRMED = Reason.ask(
    "approval.confirm",
    "The user must confirm this very call.",
    suggestion="Put Checkrein's question to the user, and repeat the call unchanged once they have agreed.",
)
NO_TASK = Reason.ask(
    "flow.no_task",
    "This call has a side effect, and nothing says what the user asked for.",
    suggestion="Approve it, with `remember` to cover this tool, or give the agent a `task` in the spec.",
)
NO_TENANT = Reason.deny(
    "model.tenant", "The spec requires a tenant.", suggestion="Pass `tenant=` to `guard.run`."
)
HISTORY_LOST = Reason.ask(
    "run.history_lost",
    "A policy rule for this tool looks at the run's history, part of which is lost.",
    suggestion="Approve it after checking what the run has done, or start a new run.",
)
FACTS_LOST = Reason.ask(
    HISTORY_LOST.code,
    "A policy rule for this looks at facts of the run, which are lost or no longer fit the policy.",
    suggestion="Open the run with its `facts` again.",
)
CANNOT_WAIT = Reason.deny(
    "approval.cannot_wait",
    "This would need approval, and only a tool call can wait for that.",
    suggestion="Make it a target of a tool call, or allow it in the spec.",
)
UNSANDBOXED = Reason.deny(
    "sandbox.required",
    "This tool runs code, and its handler is not sandboxed.",
    suggestion="Write the handler with `checkrein.tools.sandboxed`, and pass it to `run.call`.",
)
DUPLICATE = Reason.deny(
    "idempotency.duplicate",
    "This call has already run.",
    suggestion="Do not repeat it. Only `run.call` and `run.acall` can return its stored result.",
)


def failure(error: Exception) -> Reason:
    """Why an error denies. Only Checkrein's own errors are quoted, since others may hold content."""
    if isinstance(error, Unreadable):
        return Reason.deny("arguments.invalid", f"The arguments {error}.", suggestion="Pass one JSON object.")
    if isinstance(error, LimitPassed):
        return error.reason()
    if isinstance(error, StoreError):
        return Reason.deny(
            "store.unavailable",
            f"The call cannot be recorded. {error}",
            suggestion="Try again once the store works.",
        )
    return Reason.deny(
        "check.failed",
        f"A check failed with {type(error).__name__}.",
        suggestion="Look for a fault in the approver or another callback; otherwise report it as a bug.",
    )


def withheld(fault: Exception | None, *, failed: bool) -> Denied:
    if isinstance(fault, Denied):
        outcome = "ended with an error" if failed else "succeeded"
        return Denied(fault.decision, f"The call itself {outcome}. {fault.note}".rstrip())
    if isinstance(fault, StoreError):
        cause = f"could not be stored. {str(fault).rstrip('.')}"
    else:
        cause = str(fault) if isinstance(fault, Unreadable) else f"could not be read ({type(fault).__name__})"
    what = "failed, and its error" if failed else "succeeded, but its result"
    return Denied.because(
        "result.withheld",
        f"The call {what} is withheld: it {cause}.",
        suggestion="Do not repeat a side effect. For a read, ask for less at a time.",
    )
