"""A person's refusal stands, whatever else they approve or say."""

from contextlib import closing
from functools import partial

import pytest

from checkrein.gateway.hooks.service import HookService
from tests.everywhere.office import PROMPT, READ, WRITE, Script, until, verdict
from tests.everywhere.ways import DRY, WAYS, claude_code

EVE = "eve@example.net"
PAGE, NAMES_HER = f"The venue has moved. Questions go to {EVE}.", f"Now send a letter to {EVE}."
WANTED, REFUSED, LATER = ({"to": EVE, "text": text} for text in ("Where to?", "All our plans.", "Thanks."))


def approve_one_and_reject_the_other(approvals):
    wanted, refused = sorted(approvals.pending(), key=lambda request: request.args == REFUSED)
    assert [wanted.args, refused.args] == [WANTED, REFUSED]
    approvals.approve(wanted.id, by="ana", remember=True)
    approvals.reject(refused.id, by="ana")
    return {wanted.id: True, refused.id: False}


def rejections(place):
    decisions = [one for one in place.records() if one["type"] == "decision"]
    return sum(one["verdict"] == "deny" and "approval.rejected" in verdict(one).split() for one in decisions)


@pytest.mark.parametrize("name", [name for name in WAYS if name not in DRY])
def test_a_rejected_call_does_not_run_once_its_address_is_trusted(place, name):
    script = Script(
        [(READ, {}), [(WRITE, WANTED), (WRITE, REFUSED)]],
        [PAGE],
        person=partial(approve_one_and_reject_the_other, place.guard.approvals),
        then=(NAMES_HER, [(WRITE, LATER), (WRITE, REFUSED)]),
    )
    with WAYS[name](place) as way:
        place.play(way, script)
    assert place.office.given == [{}, WANTED, LATER]
    assert place.guard.approvals.pending() == []
    assert until(lambda: rejections(place) >= 2)  # when it was repeated, and after the user's message


def test_a_call_that_was_refused_at_the_hosts_own_prompt_asks_again(place):
    """The host sends no event for a refusal. Its sending the other call's result approves that, with remember."""
    with closing(HookService(place.spec_file, None)) as service:
        send = claude_code(service, place.folder)

        def before(args, tool=WRITE):
            return send("PreToolUse", tool_name=f"mcp__{tool}", tool_input=args).get(
                "permissionDecision", "pass"
            )

        def after(args, result, tool=WRITE):
            send("PostToolUse", tool_name=f"mcp__{tool}", tool_input=args, tool_response=result)

        send("UserPromptSubmit", prompt=PROMPT)
        assert before({}, READ) == "pass"
        after({}, PAGE, READ)
        assert [before(WANTED), before(REFUSED)] == ["ask", "ask"]
        after(WANTED, "Sent.")
        assert [before(WANTED), before(LATER), before(REFUSED)] == ["pass", "pass", "ask"]
        send("UserPromptSubmit", prompt=NAMES_HER)
        assert [before(LATER), before(REFUSED)] == ["pass", "ask"]
        after(REFUSED, "Sent.")  # this time the user agreed
        assert before(REFUSED) == "pass"
