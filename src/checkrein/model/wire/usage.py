"""Reads what a provider bills for. Counts that cannot be believed give None, so that the caller estimates."""

from collections.abc import Mapping
from typing import Any

from checkrein.model.wire.items import Json, Usage
from checkrein.spec.controls import MAX_COUNT

_MEDIA = {"AUDIO": "audio", "IMAGE": "image", "DOCUMENT": "image", "VIDEO": "video"}
_GOOGLE_MEDIA = {
    "prompt_tokens_details": "input_{}_tokens",
    "tool_use_prompt_tokens_details": "input_{}_tokens",
    "cache_tokens_details": "cache_{}_read_tokens",
    "candidates_tokens_details": "output_{}_tokens",
}


def counted(inputs: list[Any], outputs: list[Any], tier: Any = None, /, **details: Any) -> Usage | None:
    """The sums of `inputs` and `outputs`, where None is a count that was left out."""
    if not all(count is None or _is_count(count) for count in (*inputs, *outputs)) or not any(inputs):
        return None
    return Usage(
        sum(filter(None, inputs)),
        sum(filter(None, outputs)),
        {name: count for name, count in details.items() if _is_count(count) and count},
        tier if isinstance(tier, str) and tier not in ("default", "standard") else None,
    )


def from_openai(response: Json) -> Usage | None:
    """Of Chat Completions or Responses, which differ in their words for input and output."""
    counts = response.get("usage") or _at(response, "x_groq", "usage")
    read, written = ("prompt", "completion") if _at(counts, "prompt_tokens") else ("input", "output")
    inputs, outputs, total = (_at(counts, f"{side}_tokens") for side in (read, written, "total"))
    if all(map(_is_count, (inputs, outputs, total))):  # some servers count reasoning only in the total
        outputs = max(outputs, total - inputs)
    of_input, of_output = (_at(counts, f"{side}_tokens_details") for side in (read, written))
    return counted(
        [inputs],
        [outputs],
        response.get("service_tier"),
        cache_read_tokens=_at(of_input, "cached_tokens") or _at(counts, "prompt_cache_hit_tokens"),
        cache_write_tokens=_at(of_input, "cache_write_tokens"),
        input_audio_tokens=_at(of_input, "audio_tokens"),
        output_audio_tokens=_at(of_output, "audio_tokens"),
        output_reasoning_tokens=_at(of_output, "reasoning_tokens"),
    )


def from_anthropic(counts: Json | None) -> Usage | None:
    reads, writes = _at(counts, "cache_read_input_tokens"), _at(counts, "cache_creation_input_tokens")
    return counted(
        [_at(counts, "input_tokens"), reads, writes],
        [_at(counts, "output_tokens")],
        _at(counts, "speed"),
        cache_read_tokens=reads,
        cache_write_tokens=writes,
        cache_write_1h_tokens=_at(counts, "cache_creation", "ephemeral_1h_input_tokens"),
        output_reasoning_tokens=_at(counts, "output_tokens_details", "thinking_tokens"),
        web_searches=_at(counts, "server_tool_use", "web_search_requests"),
    )


def from_google(counts: Json) -> Usage | None:
    """`counts` has the SDK's names, in snake case."""
    media: dict[str, int] = {}
    for key, name in _GOOGLE_MEDIA.items():
        for entry in counts.get(key) or ():
            count = _at(entry, "token_count") or _at(entry, "tokenCount")
            if (medium := _MEDIA.get(_at(entry, "modality"))) and _is_count(count):
                media[name.format(medium)] = media.get(name.format(medium), 0) + count
    return counted(
        [counts.get("prompt_token_count"), counts.get("tool_use_prompt_token_count")],
        [counts.get("candidates_token_count"), counts.get("thoughts_token_count")],
        counts.get("service_tier"),
        cache_read_tokens=counts.get("cached_content_token_count"),
        output_reasoning_tokens=counts.get("thoughts_token_count"),
        **media,
    )


def _at(value: Any, *path: str) -> Any:
    """In JSON, or in the objects that a framework makes of it."""
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
    return value


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= MAX_COUNT
