"""One question of Checkrein's own to a model, for a judge or a reader. It is no part of the run's conversation."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict

from checkrein.controls.hold import Hold
from checkrein.model.wire.items import Request
from checkrein.model.wire.provider import Provider, url_of


async def complete(
    provider: Provider, model: str, instruction: str, text: str, max_tokens: int, reserve: Callable[..., Hold]
) -> str:
    """The model's answer, or nothing if it broke off or called a tool. `reserve` admits the call."""
    format = provider.format
    messages = [format.text_message("user", text)]
    body = format.body(Request(model, messages, instruction, "", (), None, max_tokens, False, {}))
    # A token is at least a byte. If no usage comes back, all of this stays spent.
    most = len(f"{instruction}{text}".encode())
    hold = await asyncio.to_thread(
        reserve, model, live=provider.live, url=url_of(provider), input_tokens=most, output_tokens=max_tokens
    )
    try:
        turn = format.turn(await provider.asend(body))
        if usage := turn.usage:
            hold.report(**asdict(usage))
    finally:
        await asyncio.to_thread(hold.settle)
    return turn.text if turn.finish == "stop" and not turn.calls else ""
