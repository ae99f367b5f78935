"""`run.reply` for a reply that arrives in pieces: the same steps, in the same order."""

from functools import partial
from typing import TYPE_CHECKING

from checkrein.content.links import LinkRemover
from checkrein.content.stream import Chain, Filter, Restorer, UnlessJson

if TYPE_CHECKING:
    from checkrein.runtime.run_content import RunContent


def reply_filter(run: "RunContent") -> Filter:
    """For one reply. What it releases, joined, is `run.reply` of the whole."""
    boundary, filters = run.pipeline.boundary, list[Filter]()
    if run.pipeline.enforce:
        masker = UnlessJson(run.masker(boundary.plan("reply")), partial(run.protect, direction="reply"))
        filters += (masker, _LinksOnceUntrusted(run))
    if boundary.settings.restore_in_reply:
        filters.append(Restorer(run.restore))
    return Chain(filters)


class _LinksOnceUntrusted:
    """Whatever makes the pieces may call tools, so the run can turn untrusted after the stream is set up."""

    def __init__(self, run: "RunContent") -> None:
        self._run = run
        self._remover: LinkRemover | None = None

    def feed(self, chunk: str) -> str:
        if self._remover is None and self._run.removes_links():
            self._remover = LinkRemover(self._run.link_traces)
        return self._remover.feed(chunk) if self._remover else chunk

    def flush(self) -> str:
        return self._remover.flush() if self._remover else ""
