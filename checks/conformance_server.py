"""A server on the Python SDK with what the conformance suite calls. It serves `/mcp` on the port in `PORT`."""

import base64
import os
import warnings

import anyio
import mcp_types as types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.prompts.base import UserMessage
from mcp.shared.exceptions import MCPDeprecationWarning, MCPError

warnings.simplefilter("ignore", MCPDeprecationWarning)
server = MCPServer("conformance", version="1", log_level="CRITICAL")

PNG = b"\x89PNG\r\n\x1a\n" + bytes(24)
IMAGE = types.ImageContent(data=base64.b64encode(PNG).decode(), mime_type="image/png")
AUDIO = types.AudioContent(data=base64.b64encode(b"RIFF" + bytes(40)).decode(), mime_type="audio/wav")
ROOTS = types.ListRootsRequest()


def embedded(uri: str) -> types.EmbeddedResource:
    return types.EmbeddedResource(
        resource=types.TextResourceContents(uri=uri, mime_type="text/plain", text="A page.")
    )


def said(text: str) -> list[types.SamplingMessage]:
    return [types.SamplingMessage(role="user", content=types.TextContent(text=text))]


def form(field: str, kind: str = "string") -> types.ElicitRequest:
    schema = {"type": "object", "properties": {field: {"type": kind}}, "required": [field]}
    return types.ElicitRequest(
        params=types.ElicitRequestFormParams(message=f"Your {field}?", requested_schema=schema)
    )


SAMPLE = types.CreateMessageRequest(
    params=types.CreateMessageRequestParams(messages=said("A city?"), max_tokens=50)
)


def tool(name: str, function) -> None:
    server.add_tool(
        function, name=f"test_{name}", description="A tool for one scenario.", structured_output=False
    )


def prompt(name: str, function) -> None:
    server.prompt(f"test_{name}", description="A prompt for one scenario.")(function)


def fails() -> None:
    raise ToolError("The shelf is empty.")


async def logs(ctx: Context) -> str:
    for step in ("Started", "Working", "Finished"):
        await ctx.info(step)
        await anyio.sleep(0.01)
    return "Done."


async def progresses(ctx: Context) -> str:
    for done in (0, 50, 100):
        await ctx.report_progress(done, 100)
        await anyio.sleep(0.01)
    return "Done."


async def samples(prompt: str, ctx: Context) -> str:
    answer = await ctx.session.create_message(said(prompt), max_tokens=100, related_request_id=ctx.request_id)
    return answer.content.text


def elicits(**fields: dict):
    async def ask(ctx: Context, message: str = "Fill in the form.") -> str:
        schema = {"type": "object", "properties": fields}
        return (await ctx.session.elicit_form(message, schema, ctx.request_id)).model_dump_json()

    return ask


def asks(*rounds: dict, keeps_state: bool = True):
    """A handler that needs the answers to each round of questions in turn."""

    def ask(ctx: Context) -> str | types.InputRequiredResult:
        at = int(ctx.request_state or 0)
        at += rounds[at].keys() <= (ctx.input_responses or {}).keys()
        if at == len(rounds):
            return "Thank you."
        return types.InputRequiredResult(
            input_requests=rounds[at], request_state=str(at) if keeps_state else None
        )

    return ask


def needs_sampling(ctx: Context) -> str:
    if ctx.client_capabilities.sampling is None:
        needed = {"requiredCapabilities": {"sampling": {}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "Sampling is needed.", needed)
    return "Done."


def asks_what_it_may(ctx: Context) -> types.InputRequiredResult:
    can = ctx.client_capabilities
    questions = {"city": can.sampling and SAMPLE, "name": can.elicitation and form("name")}
    return types.InputRequiredResult(input_requests={key: one for key, one in questions.items() if one})


async def changes_tools(ctx: Context) -> str:
    await ctx.notify_tools_changed()
    return "Done."


async def changes_prompts(ctx: Context) -> str:
    await ctx.notify_prompts_changed()
    return "Done."


TEXT = {"type": "string"}
CHOICES = ["option1", "option2", "option3"]
TITLED = [{"const": f"value{number}", "title": f"Number {number}"} for number in (1, 2, 3)]

tool("simple_text", lambda: "Some text.")
tool("image_content", lambda: IMAGE)
tool("audio_content", lambda: AUDIO)
tool("embedded_resource", lambda: embedded("test://page"))
tool("multiple_content_types", lambda: ["Some text.", IMAGE, embedded("test://page")])
tool("error_handling", fails)
tool("tool_with_logging", logs)
tool("logging_tool", logs)
tool("tool_with_progress", progresses)
tool("sampling", samples)
tool("elicitation", elicits(username=TEXT, email=TEXT))
tool(
    "elicitation_sep1034_defaults",
    elicits(
        name=TEXT | {"default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status=TEXT | {"enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
)
tool(
    "elicitation_sep1330_enums",
    elicits(
        untitledSingle=TEXT | {"enum": CHOICES},
        titledSingle=TEXT | {"oneOf": TITLED},
        legacyEnum=TEXT | {"enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        untitledMulti={"type": "array", "items": TEXT | {"enum": CHOICES}},
        titledMulti={"type": "array", "items": {"anyOf": TITLED}},
    ),
)
tool("missing_capability", needs_sampling)
tool("streaming_elicitation", asks({"name": form("name")}))
tool("trigger_tool_change", changes_tools)
tool("trigger_prompt_change", changes_prompts)
tool("input_required_result_elicitation", asks({"user_name": form("name")}, keeps_state=False))
tool("input_required_result_sampling", asks({"city": SAMPLE}))
tool("input_required_result_list_roots", asks({"roots": ROOTS}))
tool("input_required_result_request_state", asks({"confirm": form("ok", "boolean")}))
tool("input_required_result_tampered_state", asks({"confirm": form("ok", "boolean")}))
tool("input_required_result_multiple_inputs", asks({"name": form("name"), "city": SAMPLE, "roots": ROOTS}))
tool("input_required_result_multi_round", asks({"first": form("name")}, {"second": form("color")}))
tool("input_required_result_capabilities", asks_what_it_may)

prompt("simple_prompt", lambda: "Say hello.")
prompt("prompt_with_arguments", lambda arg1, arg2: f"Compare {arg1} with {arg2}.")
prompt("prompt_with_embedded_resource", lambda resourceUri: [UserMessage(embedded(resourceUri))])  # noqa: N803
prompt("prompt_with_image", lambda: [UserMessage(IMAGE), UserMessage("Describe it.")])
prompt("input_required_result_prompt", asks({"context": form("context")}))

for uri, read, kind in (
    ("test://static-text", lambda: "A page.", "text/plain"),
    ("test://watched-resource", lambda: "A page.", "text/plain"),
    ("test://static-binary", lambda: PNG, "image/png"),
    ("test://template/{id}/data", lambda id: f"Record {id}.", "text/plain"),
):
    server.resource(uri, name=uri, description="A resource for one scenario.", mime_type=kind)(read)


@server.completion()
async def complete(ref, argument, context) -> types.Completion:
    return types.Completion(values=[f"{argument.value}is"])


async def accept(ctx, params) -> types.EmptyResult:
    return types.EmptyResult()


for method, params in (
    ("logging/setLevel", types.SetLevelRequestParams),
    ("resources/subscribe", types.SubscribeRequestParams),
    ("resources/unsubscribe", types.UnsubscribeRequestParams),
):
    server._lowlevel_server.add_request_handler(method, params, accept)

if __name__ == "__main__":
    server.run("streamable-http", host="127.0.0.1", port=int(os.environ["PORT"]))
