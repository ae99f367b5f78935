"""The rules that admit a request to a model, whoever sends it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from checkrein.controls.hold import Hold
from checkrein.core.decision import Reason
from checkrein.core.errors import CheckreinError
from checkrein.model.wire.items import Usage
from checkrein.runtime.actions import action, priced_name, record, without_waiting
from checkrein.runtime.screening import barred

if TYPE_CHECKING:
    from checkrein.runtime.run import Run

_NO_TENANT = Reason.deny(
    "model.tenant", "The spec requires a tenant.", suggestion="Pass `tenant=` to `guard.run`."
)


def admit_model(
    run: "Run",
    model: str,
    agent: str | None,
    most: Usage,
    *,
    live: bool | None,
    inputs: Sequence[int] | None = None,
) -> Hold:
    """Decide, record, and reserve the `most` that it may cost. Raises Denied."""
    with run.history.lock:
        reasons = [*run.check_prompt(model, inputs=inputs, agent=agent).reasons, *_tenant_objections(run)]
    record(run.pipeline, run.history, action("model", agent), without_waiting(reasons), {"model": model})
    return run.pipeline.controls.budgets.reserve(
        run.history.claim(agent),
        model=priced_name(run.pipeline, model, live=live),
        input_tokens=most.input_tokens,
        output_tokens=most.output_tokens,
    )


def was_turned_away(error: BaseException) -> bool:
    """After any other error, such as a timeout, the provider may have done the work."""
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return isinstance(status, int) or isinstance(error, CheckreinError)


def _tenant_objections(run: "Run") -> Iterator[Reason]:
    spec, history = run.pipeline.tools.spec, run.history
    if spec.settings.require.tenant and not history.caller.tenant:
        yield _NO_TENANT
    reasons = barred(spec, history.graph.labels, "tenant", history.caller.tenant)
    yield from run.pipeline.tools.shadow.apply(list(reasons))
