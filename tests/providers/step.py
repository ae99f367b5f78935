import json
from dataclasses import dataclass, field


@dataclass
class Step:
    """One answer. `finish` is "length", "filtered" or a provider's own word; `chunk` is characters an event."""

    text: str = ""
    calls: list = field(default_factory=list)
    usage: tuple | None = (10, 5)
    status: int = 200
    cut: bool = False
    chunk: int = 7
    finish: str | None = None
    thinking: str = ""

    def pieces(self, text):
        return [text[start : start + self.chunk] for start in range(0, len(text), self.chunk)]

    def reason(self, default, **words):
        return words.get(self.finish, self.finish or default)

    def counts(self, key, inputs, outputs):
        return {key: {inputs: self.usage[0], outputs: self.usage[1]}} if self.usage else {}


class BadRequest(Exception):
    pass


def require(condition, rule):
    if not condition:
        raise BadRequest(rule)


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def as_data(arguments):
    try:
        return json.loads(as_text(arguments))
    except ValueError:
        return arguments
