"""Finds the calls and messages of a log that its reader would pass over, so that a replay cannot miss them."""

import re
from collections.abc import Collection, Iterable, Iterator

from checkrein.model.wire import common
from checkrein.model.wire.items import Attachment, Call, Item, Json, Message
from checkrein.model.wire.openai_responses_editor import qualified
from checkrein.review.json_file import JsonValue
from checkrein.review.logs.model import Conversation, signature

CAPTURE = "Turn the instrumentation's content capture on."
CONVERT = "Save the log in OpenAI's, Anthropic's or Google's format."

_CALLS_KEY = re.compile(
    r"(?:invalid_?)?(?:tool|function)_?(?:calls?|uses?|invocations?)|calls", re.IGNORECASE
)
_CALL = re.compile(r"(?:tool|function)[-_]?(?:call|use|invocation)s?(?:_metadata)?$", re.IGNORECASE)
_RESULT = re.compile(r"tool|(?:tool|function)[-_]?(?:call_)?(?:result|return|response|output)", re.IGNORECASE)
_PRINTED_CALLS = re.compile(
    r"""(?:tool_?calls|function_?call)\\?["']?(?:: ?|=)(?:\[\s*[^\]\s]|\{|\w+\()"""
    r"""|type\\?["']?(?:: ?|=)\\?["'](?:tool_use|tool_call|function_call)\b""",
    re.IGNORECASE,
)
_WORDS = ("content", "text")
_KIND_KEYS = ("type", "part_kind", "role", "block_type", "content_type")
_INPUT_KEYS = ("tool_input", "tool_args", "tool_kwargs")
# Media, and the work of tools that the provider hosts. Neither is a call to one of the application's tools.
_CONTEXT = re.compile(
    r"(?:input_|output_)?(?:image|audio|video|file|document)(?:_url|_data)?|inline_data|\w+_metadata"
    r"|search_result|container_upload|compaction|thought|thinking|reasoning|media_resolution"
    r"|(?:server|mcp)_tool_use|\w+_tool_result|executable_code|code_execution_result"
    r"|(?:web_search|file_search|code_interpreter|image_generation|mcp|tool_search)_call|tool_search_output"
    r"|mcp_list_tools|mcp_approval_(?:request|response)"
    r"|server_tool_(?:call|result)|builtin-tool-(?:call|return)|text[-/]plain"
)


def unknown_block(message: Json, items: Iterable[Item]) -> str | None:
    """The type of a block that was not understood. Inside a tool's result, any block is just data."""
    unknown = [one.type for one in items if isinstance(one, Attachment) and not _CONTEXT.fullmatch(one.type)]
    return next((kind for kind in unknown if kind in _own_types(message)), None)


def _own_types(message: Json) -> set[str]:
    if message.get("role") in ("tool", "function"):
        return set()
    if _is_item(message):
        return {str(message.get("type"))}
    if _has_parts(message):
        keys = [key for part in message["parts"] or () if isinstance(part, dict) for key in part]
        return {*keys, *(re.sub("(?=[A-Z])", "_", key).lower() for key in keys)}
    blocks = common.blocks_of(message.get("content"))
    return {common.type_of(block) or "untyped" for block in blocks if not isinstance(block, str)}


def keys_read(message: Json) -> Collection[str]:
    """The keys of a message whose contents are accounted for."""
    if _has_parts(message):
        return ("parts",)
    return message.keys() if _is_item(message) else ("content", "tool_calls", "function_call")


def _is_item(message: Json) -> bool:
    return "role" not in message and common.type_of(message) not in (None, "message")


def _has_parts(message: Json) -> bool:
    return "parts" in message and "content" not in message


def refuse_other_keys(node: JsonValue, read: Collection[str]) -> None:
    for key, value in node.value.items():
        if key not in read and _may_hold_calls(value) and holds_calls_or_messages(node.holding({key: value})):
            raise node.child(key).error(f"This holds calls or messages that would not be read. {CONVERT}")


def holds_calls_or_messages(node: JsonValue) -> bool:
    pending = [node.value]
    for item in pending:
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            is_message = "role" in item and not item.keys().isdisjoint(("content", "parts"))
            if is_message or any(
                _CALLS_KEY.fullmatch(key) and isinstance(inner, dict | list) and inner
                for key, inner in item.items()
            ):
                return True
            pending += item.values()
    return any(calls_in(node))


class Read:
    """The calls that were read, against which a second look at the whole record is held."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self._known: set[tuple[str | None, str]] = set()
        self._signatures: set[tuple[str, str]] = set()
        for call in calls:
            self.add(call)

    def add(self, call: Call) -> None:
        self._known |= {(call.id, call.tool), (None, call.tool)}
        self._signatures.add(signature(call))

    def refuse_others(self, node: JsonValue) -> None:
        for call, place in calls_in(node):
            if (call.id, call.tool) not in self._known and signature(call) not in self._signatures:
                raise place.error(f"This holds a call to {call.tool!r:.80} that would not be read. {CONVERT}")


def calls_in(node: JsonValue) -> Iterator[tuple[Call, JsonValue]]:
    """Whatever looks like a call, in any format and at any depth. What a tool or a person said is just data."""
    pending = [(node, "")]
    while pending:
        place, key = pending.pop()
        if isinstance(place.value, str) and key not in _WORDS:
            place = place.parsed()
        if isinstance(value := place.value, list):
            pending += [(child, key) for child in reversed(place.children())]
        elif isinstance(value, dict) and not _is_data(value, key):
            if call := _as_call(place, key):
                yield call, place
            else:
                pending += [(place.child(each), each) for each in value if _may_hold_calls(value[each])]


def refuse_printed_calls(text: str, node: JsonValue) -> None:
    """Refuse calls that can no longer be parsed: JSON that was cut short, or an object's `repr`."""
    if _PRINTED_CALLS.search(text):
        raise node.error("This holds calls as text that is not JSON. Was it cut short, or printed?")


def refuse_written_calls(conversation: Conversation) -> None:
    """Refuse an answer that is a call written out as text, unless a call of that tool was read too."""
    called = {entry.item.tool for entry in conversation.entries if isinstance(entry.item, Call)}
    for entry in conversation.entries:
        match entry.item:
            case Message("assistant", text) if _is_written_call(entry.node.holding(text)):
                if not any(tool in text for tool in called):
                    raise entry.node.error(
                        f"This answer is a call written as text, which is not read. {CONVERT}"
                    )


def _is_written_call(text: JsonValue) -> bool:
    if isinstance(value := text.parsed().value, str):
        return value.rstrip().endswith(("</tool_call>", "</function_calls>")) or value.startswith(
            "[TOOL_CALLS]"
        )
    is_bare = isinstance(value, dict) and value.keys() in ({"name", "arguments"}, {"name", "parameters"})
    return is_bare or any(calls_in(text))


def _may_hold_calls(value: object) -> bool:
    return isinstance(value, dict | list) or (isinstance(value, str) and "{" in value)


def _kinds(value: Json) -> list[str]:
    return [kind for key in _KIND_KEYS if isinstance(kind := value.get(key), str)]


def _is_data(value: Json, key: str) -> bool:
    is_hosted = value.get("builtin") is True or any(map(_CONTEXT.fullmatch, _kinds(value)))
    is_result = "function" not in value and any(map(_RESULT.fullmatch, (key, *_kinds(value))))
    return is_hosted or (is_result and key != "function" and not value.get("tool_calls"))


def _as_call(place: JsonValue, key: str) -> Call | None:
    if not (any(map(_CALL.search, (key, *_kinds(place.value)))) or place.value.keys() & _INPUT_KEYS):
        return None
    tool = place.label("name", "function.name", "tool_name", "toolName", "tool")
    if tool is None or (key == "function_call" and len(place.value) == 1):  # the option that forces a call
        return None
    arguments = place.first("arguments", "args", "function.arguments", "input", *_INPUT_KEYS)
    id = place.label("call_id", "tool_call_id", "toolCallId", "toolUseId", "id")
    tool = qualified(place.value.get("namespace"), tool)
    return Call(id, tool, arguments.value if arguments else {})


def is_context(kind: str) -> bool:
    return bool(_CONTEXT.fullmatch(kind))
