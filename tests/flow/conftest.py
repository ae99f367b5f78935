import pytest

from checkrein import Guard


def _field(kind, written_by):
    return {"kind": kind, "written_by": written_by}


def _tool(effect, intent, **targets):
    return {"effect": effect, "intent": [intent], "targets": targets}


TOOLS = {
    "read": {"effect": "read"},
    "fetch": {"effect": "read", "targets": {"url": "url"}, "private": False},
    "contacts": {"effect": "read", "returns": {"email": _field("email", "system")}},
    "inbox": {"effect": "read", "named_by": "subject", "returns": {"sender": _field("email", "peer")}},
    "tickets": {"effect": "read", "named_by": "title", "returns": {"id": _field("ticket_id", "system")}},
    "payments": {"effect": "read", "amount": "amount", "returns": {"to": _field("iban", "system")}},
    "vault": {"effect": "read", "trusted": True, "secret": ["token"]},
    "mail": _tool("write", "send", to="email"),
    "dm": _tool("write", "send", to="user"),
    "post": _tool("write", "send", to="channel"),
    "sms": _tool("write", "send", to="phone"),
    "open": {**_tool("write", "create"), "returns": {"id": _field("ticket_id", "run")}},
    "edit": _tool("write", "change", id="ticket_id"),
    "assign": _tool("write", "change", to="user"),
    "merge": _tool("write", "change", id="pull_request_id"),
    "rename": _tool("write", "change", to="literal"),
    "save": _tool("write", "create", path="path"),
    "shell": _tool("write", "run", line="command"),
    "drop": _tool("destroy", "delete", id="ticket_id"),
    "refund": {**_tool("spend", "pay", id="order_id"), "amount": "amount"},
    "pay": {**_tool("spend", "pay", to="iban"), "amount": "amount"},
}


class Scene:
    """A run whose tools return what the test says."""

    def __init__(self, run):
        self.run = run

    def did(self, tool, result, **args):
        self.run.call(tool, args, lambda **_: result)
        return self

    def said(self, role, text):
        self.run.record(text, role=role)
        return self

    def objections(self, tool, /, **args):
        """The flow codes that stop this call, as one string."""
        reasons = self.run.check(tool, args).reasons
        return " ".join(sorted({r.code.removeprefix("flow.") for r in reasons if r.verdict != "allow"}))


@pytest.fixture
def scene():
    def start(prompt, *, tools=None, spec=None, reader=None, context="Some outsider's text.", **options):
        guard = Guard.load({"version": 1, "tools": TOOLS | (tools or {}), **(spec or {})}, reader=reader)
        return Scene(guard.run(prompt, context=context, **options))

    return start
