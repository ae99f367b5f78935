"""The methods of a run that pass text through the content boundary."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast, get_args, overload

from checkrein.content.boundary import Plan, Processed
from checkrein.content.links import without_untraced_links
from checkrein.content.placeholders import PLACEHOLDER, Minter
from checkrein.content.shapes import map_scalars
from checkrein.content.stream import Filter, Masker, Restorer, UnlessJson, afiltered, filtered
from checkrein.content.wrapping import wrap
from checkrein.core.action import Action
from checkrein.core.errors import CheckreinError, UsageError
from checkrein.core.finding import Finding
from checkrein.core.graph import UNTRUSTED
from checkrein.core.values import Unreadable, as_text, snapshot
from checkrein.runtime.history import History
from checkrein.runtime.repeats import hidden_again
from checkrein.runtime.reply_stream import reply_filter
from checkrein.runtime.screening import minted, quarantine_seconds, quarantined
from checkrein.spec.content import Direction

if TYPE_CHECKING:
    from checkrein.runtime.pipeline import Pipeline
    from checkrein.runtime.run import Run


class RunContent:
    pipeline: "Pipeline"
    history: History

    def mask(self, value: Any) -> Any:
        """Replace the personal data and secrets in text or nested data. One value keeps one placeholder."""
        return self._process(value, self.pipeline.boundary.plan("prompt", hide_all=True)).unless_blocked()

    def protect(self, value: Any, direction: Direction = "prompt", *, untrusted: bool = False) -> Any:
        """Treat a value as the spec says for this direction. `untrusted` looks for injections too.

        Nothing is added to the run; `record` does that. Raises Denied if a finding blocks it.
        """
        if direction not in get_args(Direction):
            raise UsageError(f"`direction` is one of {', '.join(get_args(Direction))}.")
        if not self.pipeline.enforce:
            return value
        return self._process(
            value, self.pipeline.boundary.plan(direction, untrusted=untrusted)
        ).unless_blocked()

    def restore(self, value: Any) -> Any:
        """Put this run's tokenised personal data back, for the user's eyes. Secrets stay hidden."""
        with self.history.lock:
            self.pipeline.recorder.sync(self.history)
            known = self.history.placeholders.by_name

        def real(name: str) -> str:
            hidden = known.get(name)
            return str(hidden.value) if hidden and hidden.tokenized and hidden.category == "pii" else name

        return map_scalars(
            value,
            lambda _, item: (
                PLACEHOLDER.sub(lambda found: real(found[0]), item) if isinstance(item, str) else item
            ),
        )

    def render(self, value: Any, *, event: int | None = None) -> str:
        """A released result, or an exception, as text for a model: masked, and wrapped if untrusted.

        `event` is where the value came from; by default, the newest.
        """
        if isinstance(value, CheckreinError):
            return str(self.protect(str(value), "result"))
        events, settings = self.history.graph.events, self.pipeline.boundary.settings
        source = self.history.graph.resolve([event])[0] if event else events[-1] if events else None
        untrusted = source is None or UNTRUSTED in source.labels
        if isinstance(value, BaseException):
            value = self.error_text(value, untrusted=untrusted)
        text = hidden_again(cast("Run", self), as_text(value), "result")
        if not (untrusted and self.pipeline.enforce):
            return text
        warning = source is not None and source.id in self.history.flagged
        return wrap(text, settings.wrap, source=source.name if source else "context", warning=warning)

    def error_text(self, error: BaseException, *, untrusted: bool = True) -> str:
        """A tool's exception, treated as a result is and not yet wrapped. Raises Denied."""
        return str(self.protect(f"{type(error).__name__}: {error}", "result", untrusted=untrusted))

    def reply(self, text: str, *, restore: bool = True) -> str:
        """A model's reply as the user may see it, without images and links that could carry data away."""
        text = self.protect(text, "reply")
        if self.removes_links():
            text = without_untraced_links(text, self.link_traces)
        if restore and self.pipeline.boundary.settings.restore_in_reply:
            text = self.restore(text)
        return text

    @overload
    def reply_stream(self, chunks: Iterable[str]) -> Iterator[str]: ...

    @overload
    def reply_stream(self, chunks: AsyncIterable[str]) -> AsyncIterator[str]: ...

    def reply_stream(self, chunks: Iterable[str] | AsyncIterable[str]) -> Iterator[str] | AsyncIterator[str]:
        """`reply` over text that arrives in pieces. Raises Denied before any part of a blocked value."""
        return _through(chunks, reply_filter(self))

    @overload
    def mask_stream(self, chunks: Iterable[str]) -> Iterator[str]: ...

    @overload
    def mask_stream(self, chunks: AsyncIterable[str]) -> AsyncIterator[str]: ...

    def mask_stream(self, chunks: Iterable[str] | AsyncIterable[str]) -> Iterator[str] | AsyncIterator[str]:
        """`mask` over text that arrives in pieces. No part of a value is released before it is known whole."""
        masker = self.masker(self.pipeline.boundary.plan("prompt", hide_all=True))
        return _through(chunks, UnlessJson(masker, self.mask))

    @overload
    def restore_stream(self, chunks: Iterable[str]) -> Iterator[str]: ...

    @overload
    def restore_stream(self, chunks: AsyncIterable[str]) -> AsyncIterator[str]: ...

    def restore_stream(
        self, chunks: Iterable[str] | AsyncIterable[str]
    ) -> Iterator[str] | AsyncIterator[str]:
        return _through(chunks, Restorer(self.restore))

    def masker(self, plan: Plan) -> Masker:
        boundary, history = self.pipeline.boundary, self.history
        position = 0

        def edit(text: str, findings: list[Finding]) -> str:
            nonlocal position
            released = treated(text, findings)
            position += len(text)
            return released

        def treated(text: str, findings: list[Finding]) -> str:
            if not findings:
                return text
            with history.lock:
                self.pipeline.recorder.sync(history)
                minter, done = Minter(history.placeholders), Processed(None)
                done.value = boundary.edit(text, findings, plan, minter, done)
                self._keep(minter)
            if found := done.blocked:
                done.blocked = found._replace(start=position + found.start, end=position + found.end)
            return str(done.unless_blocked())

        reach = max(map(len, self.pipeline.vault_values()), default=0)
        scanner, only = boundary.scanner, plan.categories
        return Masker(
            lambda text: scanner.scan(text, only), lambda text: scanner.settled(text, only), edit, reach
        )

    def _process(self, value: Any, plan: Plan) -> Processed:
        with self.history.lock:
            self.pipeline.recorder.sync(self.history)
            minter = Minter(self.history.placeholders)
            try:
                done = self.pipeline.boundary.process(value, plan, minter)
            except Unreadable as fault:
                raise UsageError(f"The value {fault}.") from None
            self._keep(minter)
            if seconds := quarantine_seconds(self.pipeline.boundary, done):
                self.pipeline.recorder.commit(
                    self.history,
                    lambda session, *_: quarantined(
                        session, self.history, plan.direction, snapshot(value), seconds
                    ),
                )
        return done

    def _keep(self, minter: Minter) -> None:
        if minter.fresh:
            self.pipeline.recorder.add(self.history, *minted(minter))

    def removes_links(self) -> bool:
        with self.history.lock:
            self.pipeline.recorder.sync(self.history)
            return self.pipeline.enforce and UNTRUSTED in self.history.graph.labels

    def link_traces(self, url: str) -> bool:
        history, flow = self.history, self.pipeline.tools.describe("").flow
        with history.lock:
            call = Action("", {}, b"", history.caller.agent, None, history.graph.labels)
            return flow.link_traces(call, history.provenance, history.is_public(call.agent), url)


def _through(
    chunks: Iterable[str] | AsyncIterable[str], through: Filter
) -> Iterator[str] | AsyncIterator[str]:
    return afiltered(chunks, through) if isinstance(chunks, AsyncIterable) else filtered(chunks, through)
