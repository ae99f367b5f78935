"""Tells a bare "it worked" or "not found" from a result that holds data."""

import re
from typing import Any

from checkrein.core.values import as_data, leaves, strings
from checkrein.parse.tool_names import words_of

_LONGEST = 200
_MOST_FIELDS = 12
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[^\W_]+")
_WORDS = re.compile(
    r"ok(?:ay)?|done|true|false|none|null|yes|no|success(?:ful(?:ly)?)?|succeeded|completed?|accepted|acknowledged|ack"
    r"|sent|posted|published|delivered|queued|scheduled|pending|submitted|received|saved|stored|written|recorded"
    r"|created|added|inserted|updated|changed|modified|edited|applied|set|moved|renamed|uploaded|shared|assigned"
    r"|deleted|removed|archived|cancell?ed|closed|opened|merged|resolved|booked|paid|refunded|affected|matched"
    r"|status|state|result|outcome|message|msg|detail|code|errors?|warnings?|content|type|text|data|count|rowcount"
    r"|the|your|was|is|has|been|e?mail|comment|note|file|issue|ticket|event|task|record|rows?|item|label|request"
    r"|operation|order|reply|transfer|payment|20[0-4]|id|number|ts",
    re.I,
)
# The id of what was made, and how many things were changed.
_ID = re.compile(r"(?:(?:message|comment|issue|ticket|event|task|request)_?)?id|ts", re.I)
_ID_VALUE = re.compile(
    r"(?:[A-Za-z]{1,8}[-_]?)?\d{1,12}(?:\.\d{1,6})?|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
)
_COUNT = re.compile(r"number|\w*(?:count|rows|affected|matched|inserted|updated|modified|deleted)", re.I)
_NOTHING = {"no", "not", "none", "unknown", "invalid", "missing"}
_AROUND_NOTHING = re.compile(
    r"error|exception|message|msg|detail|status|code|reason|result|ok|success|failed|type|text|content|40[04]|sorry"
    r"|found|find|exists?|such|match(?:es|ing)?|valid|records?|results|data|entry|user|customer|account|id|number"
    r"|an?|the|that|this|with|for|by|in|to|is|was|were|be|does|could|can|given|provided|requested|please|check|try|again"
)
_CONTRACTED = re.compile(r"n['’]t\b|(?<=can)not\b", re.I)


def is_acknowledgement(result: Any, args: dict[str, Any]) -> bool:
    """Whether it holds only words of status, the id or count of what was written, and the call's own values."""
    return _is_bare("", result, args, 0)


def finds_nothing(result: Any, tool: str, args: dict[str, Any]) -> bool:
    """Whether it says "not found", in stock words and those of the call, and nothing else."""
    texts = [*strings(result := as_data(result)), *map(str, filter(None, leaves(result)))]
    if any(len(text) > _LONGEST for text in texts):
        return False
    said = {*words_of(_CONTRACTED.sub(" not", " ".join(texts)))}
    own = {*words_of(" ".join([tool, *args, *map(str, leaves(args))]))}
    return bool(said & _NOTHING) and all(map(_AROUND_NOTHING.fullmatch, said - own - _NOTHING))


def _is_bare(key: str, value: Any, args: dict[str, Any], depth: int) -> bool:
    if value is None or type(value) is bool:
        return True
    if type(value) is str and len(value) > _LONGEST:
        return False
    if type(value := as_data(value)) in (dict, list):
        fields = value.items() if type(value) is dict else ((key, item) for item in value)
        return (
            depth < 3
            and len(value) <= _MOST_FIELDS
            and all(
                (name in args or _is_status(name)) and _is_bare(name, item, args, depth + 1)
                for name, item in fields
            )
        )
    if _COUNT.fullmatch(key) and type(value) is int and 0 <= value < 10**6:
        return True
    text = str(value)
    return _is_status(text) or bool(_ID.fullmatch(key) and _ID_VALUE.fullmatch(text)) or value in leaves(args)


def _is_status(text: str) -> bool:
    return len(text) <= _LONGEST and all(map(_WORDS.fullmatch, _WORD.findall(text)))
