"""What a server does besides tools. Each is a tool to the engine, so that it is checked, limited and recorded."""

from checkrein.runtime.mcp.interface import GuardLike
from checkrein.spec.models import Manifest

READ_LISTED = "resources/read"
READ_UNLISTED = "resources/templates/read"
PROMPT = "prompts/get"
COMPLETE = "completion/complete"
SAMPLE = "sampling/createMessage"
ELICIT = "elicitation/create"


def operation_name(server: str, operation: str) -> str:
    """No listed tool has a slash in its name."""
    return f"{server}__{operation}"


def declare_operations(guard: GuardLike) -> None:
    """A manifest in the spec wins over the one given here."""
    for name, server in guard.spec.settings.mcp.servers.items():
        inert = Manifest(effect="read", egress=False)
        manifests = dict.fromkeys((READ_LISTED, PROMPT, COMPLETE, ELICIT), inert) | {
            READ_UNLISTED: Manifest(effect="read"),  # the agent chose the URI, so a link in it must trace
            SAMPLE: inert.model_copy(update={"approval": "always" if server.sampling == "ask" else "auto"}),
        }
        for operation, manifest in manifests.items():
            if (tool := operation_name(name, operation)) not in guard.tools:
                guard.tools.add(tool, manifest)
