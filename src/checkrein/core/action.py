"""A tool call as the checks see it."""

from dataclasses import dataclass, field
from typing import Any

from checkrein.core.graph import Inputs, Labels
from checkrein.parse.shell_line import ShellLine


@dataclass(slots=True)
class Action:
    """`args` is the pipeline's own copy, which nothing changes. `encoded` is the same as JSON."""

    tool: str
    args: dict[str, Any] = field(repr=False)
    encoded: bytes = field(repr=False)
    agent: str | None
    inputs: Inputs
    labels: Labels
    lines: dict[str, ShellLine] | None = field(default=None, repr=False)  # its commands, once parsed
