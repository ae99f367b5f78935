"""One request to a model: the rules that admit it, and its cost."""

import threading
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict

from checkrein.controls.hold import Hold
from checkrein.engine.authorize import admit_model, was_turned_away
from checkrein.engine.context import RunContext
from checkrein.model.chat.transcript import tokens_in
from checkrein.model.chat.waits import Blocking
from checkrein.model.wire.items import Request, Turn, Usage
from checkrein.model.wire.provider import Provider


class ModelCall:
    """`spent` is the best knowledge of the cost so far. `turn` is set once `pieces` has ended."""

    turn: Turn

    def __init__(
        self, run: RunContext, provider: Provider, request: Request, tokens: int, agent: str | None
    ) -> None:
        self._run, self._provider, self._request, self._agent = run, provider, request, agent
        self._body = provider.format.body(request)
        fixed = [request.instruction, request.volatile, request.schema, request.tools]
        most_output = provider.format.output_limit(request.options) or request.max_tokens or 0
        self._reserved, self.spent = Usage(tokens + tokens_in(fixed), most_output), Usage(0, 0)
        # A task can be cancelled while its thread is still reserving.
        self._lock, self._is_over = threading.Lock(), False
        self._hold: Hold | None = None

    async def pieces(self, waits: Blocking) -> AsyncGenerator[str, None]:
        """The reply's text as it streams, unchecked."""
        reserved, started = self._reserved, False
        try:
            await waits.do(self._reserve)
            self.spent = reserved
            if self._request.stream:
                collector, written = self._provider.format.collector(), 0
                async with aclosing(waits.stream(self._provider, self._body)) as events:
                    async for event in events:
                        started, text = True, collector.feed(event)
                        # Most providers count only at the end, which a cancelled stream never reaches.
                        written += max(tokens_in(text), 1)
                        so_far = collector.usage or Usage(0, 0)
                        self.spent = Usage(
                            so_far.input_tokens or reserved.input_tokens,
                            max(so_far.output_tokens, min(written, reserved.output_tokens)),
                        )
                        if text:
                            yield text
                self.turn = collector.turn()
            else:
                response, started = await waits.send(self._provider, self._body), True
                self.turn = self._provider.format.turn(response)
            if self.turn.finish != "cut":
                self.spent = self.turn.usage or reserved
        except Exception as error:
            if not started and was_turned_away(error):
                self.spent = Usage(0, 0)
            raise
        finally:
            await waits.do(self._settle)

    def _reserve(self) -> None:
        with self._lock:
            if not self._is_over:
                self._hold = admit_model(
                    self._run,
                    self._request.model,
                    self._agent,
                    live=self._provider.live,
                    **asdict(self._reserved),
                )

    def _settle(self) -> None:
        with self._lock:
            self._is_over = True
        if self._hold is not None:
            self._hold.settle(input_tokens=self.spent.input_tokens, output_tokens=self.spent.output_tokens)
