"""The methods of a run that call a model."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from checkrein.runtime.actions import acting_agent

if TYPE_CHECKING:
    from checkrein.model.answers import Reviewed
    from checkrein.model.chat.reply import Reply
    from checkrein.model.chat.streams import AsyncReplyStream, ReplyStream
    from checkrein.runtime.run import Run

Messages = str | Iterable[Any]


class RunChat:
    @overload
    def chat(
        self,
        client: object,
        *,
        model: str,
        messages: Messages,
        stream: Literal[False] = False,
        **options: Any,
    ) -> "Reply": ...

    @overload
    def chat(
        self, client: object, *, model: str, messages: Messages, stream: Literal[True], **options: Any
    ) -> "ReplyStream": ...

    def chat(
        self, client: object, *, model: str, messages: Messages, stream: bool = False, **options: Any
    ) -> "Reply | ReplyStream":
        """A bounded model and tool loop on your own provider client. Raises Denied or ChatPaused.

        The options are `tools`, `api`, `agent`, `schema`, `volatile`, `verifier`, and the provider's own.
        """
        from checkrein.model.chat import loop, streams, waits

        run = cast("Run", self)
        pieces = streams.ReplyStream(
            loop.Loop(run, waits.Blocking(), client, model=model, messages=messages, stream=stream, **options)
        )
        return pieces if stream else pieces.reply

    @overload
    async def achat(
        self,
        client: object,
        *,
        model: str,
        messages: Messages,
        stream: Literal[False] = False,
        **options: Any,
    ) -> "Reply": ...

    @overload
    async def achat(
        self, client: object, *, model: str, messages: Messages, stream: Literal[True], **options: Any
    ) -> "AsyncReplyStream": ...

    async def achat(
        self, client: object, *, model: str, messages: Messages, stream: bool = False, **options: Any
    ) -> "Reply | AsyncReplyStream":
        from checkrein.model.chat import loop, streams, waits

        run = cast("Run", self)
        pieces = streams.AsyncReplyStream(
            loop.Loop(run, waits.Awaiting(), client, model=model, messages=messages, stream=stream, **options)
        )
        return pieces if stream else await pieces.finish()

    def read_result(self, handle: str) -> str:
        """The whole of a result that `chat` left out of a prompt, as it was released."""
        from checkrein.model.chat import spill

        return spill.read(cast("Run", self), handle)

    def citation_mark(self, event: int) -> str:
        """For your own loop: the line to put before a source. Empty if the event cannot be cited, or need not be."""
        from checkrein.model.answers import AnswerChecks

        return AnswerChecks(cast("Run", self)).label(event)

    def check_answer(
        self, text: str, *, system: Sequence[str] = (), verifier: Callable[..., Any] | None = None
    ) -> "Reviewed":
        """Apply the `answers` checks to a reply that did not come through `chat`."""
        from checkrein.model.answers import AnswerChecks

        run = cast("Run", self)
        return AnswerChecks(run, verifier).review(text, system=system, agent=acting_agent(run.history))
