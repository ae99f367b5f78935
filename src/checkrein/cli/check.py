"""`checkrein check`: a dry run of one call."""

from contextlib import closing
from typing import Annotated

import typer

from checkrein.cli import options
from checkrein.cli.output import OBJECTED, judgement, say, say_json, say_origins, say_reason, say_verdict
from checkrein.core.decision import Verdict


def check(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name.")],
    args: Annotated[str, typer.Argument(metavar="ARGS", help="Its arguments, as a JSON object.")] = "{}",
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="The user's words.")] = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Untrusted text that the agent read. Repeatable.")
    ] = None,
    agent: options.Agent = None,
    tenant: options.Tenant = None,
    principal: options.Principal = None,
    roles: options.Roles = None,
    trace: Annotated[bool, typer.Option("--trace", help="Show why the policy's rules fired.")] = False,
    spec: options.Spec = None,
    as_json: options.Json = False,
) -> None:
    """Say whether one call would be allowed, and why."""
    from checkrein.runtime.guard import Guard

    with closing(Guard.load(spec)) as guard:
        run = guard.run(
            prompt, context=context or [], agent=agent, tenant=tenant, principal=principal, roles=roles or []
        )
        decision, origins = run.check(tool, args), run.origins(tool, args)
        proof = str(run.trace(tool, args)) if trace else None
    if as_json:
        say_json(judgement(tool, decision, origins) | ({"trace": proof} if trace else {}))
    else:
        say_verdict(decision.verdict, tool)
        for reason in decision.reasons:
            say_reason(reason, indent=2)
            if reason.suggestion:
                say(f"    {reason.suggestion}")
        say_origins(origins, indent=2)
        for line in proof.split("\n") if proof else ():
            say(f"  {line}")
    if decision.verdict is not Verdict.ALLOW:
        raise typer.Exit(OBJECTED)
