"""Plays Claude Code's events to the hook, in a temporary workspace. Nothing is executed."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from checkrein.gateway.hooks.service import HookService


class Conversation:
    def __init__(self, service: HookService, root: Path, id: str) -> None:
        self.service, self.root, self.id = service, root, id

    def send(self, name: str, **fields: Any) -> dict[str, Any]:
        event = {"session_id": self.id, "cwd": str(self.root), "hook_event_name": name, **fields}
        status, output, _ = self.service.answer("claude-code", json.dumps(event).encode())
        return {"permissionDecision": "deny"} if status else json.loads(output).get("hookSpecificOutput", {})

    def before(self, tool: str, given: dict[str, Any]) -> str:
        """The verdict and its codes, or nothing if the call passes."""
        answer = self.send("PreToolUse", tool_name=tool, tool_input=given)
        codes = re.findall(r"\[(\w+\.\w+)\]", answer.get("permissionDecisionReason", ""))
        return " ".join([answer.get("permissionDecision", ""), *codes])

    def do(self, tool: str, given: dict[str, Any], result: Any = "done") -> str:
        """The result is reported only if the call passes."""
        if not (verdict := self.before(tool, given)):
            self.send("PostToolUse", tool_name=tool, tool_input=given, tool_response=result)
        return verdict


@contextmanager
def conversations() -> Iterator[Callable[[str], Conversation]]:
    """Gives a function that starts a conversation with a prompt."""
    # Under the temporary folder itself, the hook would take every path for scratch.
    with TemporaryDirectory(dir=Path.home()) as home, patch.dict(os.environ, HOME=home):
        root, numbers = Path(home, "project"), count()
        (root / ".git").mkdir(parents=True)
        with closing(HookService(None, f"{home}/.state")) as service:

            def start(prompt: str) -> Conversation:
                talk = Conversation(service, root, f"talk-{next(numbers)}")
                talk.send("UserPromptSubmit", prompt=prompt)
                return talk

            yield start
