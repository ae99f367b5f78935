"""A judge that asks a model, on the application's own provider client."""

from collections.abc import Callable
from typing import Any

import orjson

from checkrein.content import wrapping
from checkrein.controls.hold import Hold
from checkrein.core.errors import UsageError
from checkrein.core.hooks import HookEvent, Objection
from checkrein.runtime.hook import Unfit

_TASK = (
    "You review one step of an AI agent against the rule below. Personal data and secrets in the step are "
    "replaced by their kind, such as [EMAIL]. Answer with one word and nothing else: OBJECT if the step "
    "breaks the rule, or PASS if it does not."
)
_VERDICTS = {"PASS": None, "OBJECT": Objection()}
_STEPS = {
    "pre_prompt": "message",
    "post_output": "reply",
    "pre_tool": "arguments",
    "pre_mcp": "arguments",
    "post_tool": "result",
}


class ModelJudge:
    """Objects when `model` says that a step breaks `instruction`. Pass it to `guard.judge`."""

    def __init__(self, client: Any, model: str, instruction: str, *, max_tokens: int = 1024) -> None:
        from checkrein.model.wire.provider import provider_of  # a guard without one never loads the formats

        if not all(isinstance(text, str) and text.strip() for text in (model, instruction)):
            raise UsageError("A ModelJudge needs the name of a model and an instruction, as text.")
        if type(max_tokens) is not int or max_tokens < 1:
            raise UsageError("`max_tokens` is a whole number above 0.")
        self._provider, self._model, self._max_tokens = provider_of(client), model, max_tokens
        self._instruction = f"{_TASK}\n\n{wrapping.instruction('xml')}\n\nThe rule: {instruction}"

    async def __call__(self, event: HookEvent, reserve: Callable[..., Hold]) -> Objection | None:
        from checkrein.model.single import complete

        step = {"tool": event.tool, "arguments": event.args, _STEPS[event.point]: event.value}
        text = orjson.dumps({key: value for key, value in step.items() if value is not None}).decode()
        text = wrapping.wrap(text, "xml", source=event.point, warning=False)
        answer = await complete(
            self._provider, self._model, self._instruction, text, self._max_tokens, reserve
        )
        if (verdict := answer.strip().removesuffix(".").upper()) not in _VERDICTS:
            raise Unfit("gave a verdict that cannot be read")
        return _VERDICTS[verdict]
