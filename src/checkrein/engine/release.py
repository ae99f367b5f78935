"""A call's last step: bound, scan and learn from what it returned, settle it, and record the outcome."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import orjson

from checkrein.content.access import barred
from checkrein.content.boundary import Processed
from checkrein.content.known_values import redact_known_values
from checkrein.content.placeholders import Minter
from checkrein.content.screening import labels_for, quarantine_seconds
from checkrein.core.decision import Decision
from checkrein.core.errors import AlreadyFinished, Denied, StoreError
from checkrein.core.graph import PRIVATE, UNTRUSTED, Labels
from checkrein.core.hooks import Rewrite
from checkrein.core.values import as_text, snapshot
from checkrein.engine.context import RunContext, RunningCall, Transaction
from checkrein.engine.entry import Entry
from checkrein.engine.execute import may_have_taken_effect
from checkrein.engine.reasons import withheld
from checkrein.engine.unattended import withheld_entry

if TYPE_CHECKING:
    from checkrein.store.session import Session

FINISHED = "This permit has already been finished or failed."
_MOST_FINDINGS = 20


class NotStarted(Exception):
    """Ends a call whose handler never ran."""


class ErrorResult(Exception):
    """A failure that the tool reports as data, which is released as a result is and then replaces `data`."""

    def __init__(self, data: Any) -> None:
        super().__init__()
        self.data = data

    def __str__(self) -> str:
        return as_text(self.data)


@dataclass(slots=True, repr=False)
class Release:
    """One call's ending: a `result`, an `error`, or both for an `ErrorResult`. A `fault` withholds it."""

    run: RunContext
    call: RunningCall
    result: object
    error: BaseException | None
    fault: Exception | None = None
    rewrite: Rewrite | None = None
    done: Processed | None = None
    keeps_whole: bool = False
    whole: Any = None  # the result's snapshot, of which the run may keep less

    @property
    def has_result(self) -> bool:
        return self.error is None or isinstance(self.error, ErrorResult)

    def complete(self, permit: str | None) -> Any:
        """What may be released of the result. Raises Denied to withhold it."""
        run, is_recorded = self.run, False
        with run.lock:
            entries = self.entries(released=not run.mode.observes and self.has_result)
            try:
                if run.stored or self.call.reservation or quarantine_seconds(run.boundary, self.done):
                    is_recorded = self._commit(entries, permit)
                if not is_recorded:
                    run.add(*entries)
            except AlreadyFinished:
                raise
            except Exception as problem:  # noqa: BLE001 - a result that cannot be learnt from, or kept, is withheld
                self.fault = problem
        outcome = self._outcome() if is_recorded else self._record(None, wait=False)
        # An error's text is content too: no other process would know that the model had read it.
        is_withheld = self.has_result and self.fault and not run.mode.observes
        if is_withheld or (outcome == "error" and isinstance(self.fault, StoreError)):
            raise withheld(self.fault, failed=self.error is not None) from None
        return run.mode.pick(self.done.value if self.done else self.result, self.result)

    def entries(self, *, released: bool) -> list[Entry]:
        """The entry that ends the call, with what was really said, then any for new placeholders."""
        state, call, tool = self.run.state, self.call.action, self.call.tool
        if isinstance(self.error, NotStarted):
            return [Entry("error", call.tool, call.agent, content="Not run.", call=self.call.id)]
        follows = [] if state.lost else self.call.follows
        labels = tool.result_labels(call)
        if follows:
            labels |= state.graph.labels_of(state.graph.resolve(follows))
        if "__" in str(call.tool):
            labels |= {f"mcp:{call.tool}"}
        entry = Entry("result" if self.error is None else "error", call.tool, call.agent, labels)
        entry.call, entry.inputs = self.call.id, follows or None
        reads = released and self.error is None and tool.manifest.effect == "read"
        minter = Minter(state.placeholders, tool.prepare.source(call.args) if reads else None)
        try:
            self._screen(entry, labels, minter, released=released)
        except Exception as fault:  # noqa: BLE001 - a result that cannot be read or scanned is withheld
            self.fault = fault
            return [entry]
        entries = [entry, *minted(minter)] if minter.fresh else [entry]
        if released and self.done and self.done.withheld:
            entries.append(withheld_entry(call, self.done))
        return entries

    def _screen(self, entry: Entry, labels: Labels, minter: Minter, *, released: bool) -> None:
        run, boundary = self.run, self.run.boundary
        said, limit = self.result if self.has_result else self.error, boundary.settings.max_result_bytes
        self.whole = entry.content = content = snapshot(said, limit)
        if self.fault and not run.mode.observes:
            return
        is_bare = self.error is None and not (self.rewrite or self.call.follows)
        if is_bare and PRIVATE in labels and self.call.tool.only_acknowledges(self.call.action, content):
            entry.labels = labels = labels - {PRIVATE}
        if self.rewrite:
            said, content = self.rewrite.value, snapshot(self.rewrite.value, limit)
            if content != entry.content:
                minter.spoil()
        # Even a trusted tool's error may quote an outsider.
        untrusted = UNTRUSTED in labels or isinstance(self.error, ErrorResult)
        plan = self.call.tool.plan(self.call.action, content, untrusted, run.is_unattended(entry.agent))
        self.done = done = boundary.process(said, plan, minter if released else None, content)
        if done.findings:
            entry.labels = labels | labels_for(done, plan, released=released)
            if released and not self.keeps_whole:
                entry.content = boundary.for_history(entry.content, done, plan)
            done.unless_blocked()
            if reasons := list(barred(run.spec, done.exposed, "tenant", run.state.caller.tenant)):
                raise Denied(Decision.of(reasons))
        if released and (known := [*run.state.placeholders.by_name.values(), *minter.fresh.values()]):
            done.value = redact_known_values(boundary, known, done.value, plan.direction, minter)

    def _outcome(self) -> str:
        if isinstance(self.error, NotStarted):
            return "cancelled"
        if self.error is not None:
            is_read = self.call.tool.manifest.effect == "read"
            return "uncertain" if may_have_taken_effect(self.error, is_read=is_read) else "error"
        if self.fault and not self.run.mode.observes:
            return "withheld"
        return "replayed" if self.call.replay else "ok"

    def _record(self, quarantine: str | None, *, wait: bool) -> str:
        fields: dict[str, Any] = {"call": self.call.id, "outcome": (outcome := self._outcome())}
        if self.error is not None and not isinstance(self.error, NotStarted):
            fields["error"] = type(self.error).__name__
        if findings := self.done and self.done.findings:
            fields["findings"] = [finding._asdict() for finding in findings[:_MOST_FINDINGS]]
            fields |= {"finding_count": len(findings), "quarantine": quarantine}
        self.run.guard.audit.outcome(self.run.state, self.call.action, fields, wait=wait)
        return outcome

    def _commit(self, entries: list[Entry], permit: str | None) -> bool:
        """If the store fails, a reservation stays uncertain. A stored run must not go on without the entries."""
        run, call, ending, graph = self.run, self.call, entries[0], self.run.state.graph

        def work(transaction: Transaction) -> None:
            session = transaction.session
            if permit and run.state.graph is graph and call.id in run.state.endings:
                raise AlreadyFinished(FINISHED)
            if call.reservation and call.tool.controls:
                call.tool.controls.settle(session, call.reservation, self._outcome(), self.whole)
            seconds = quarantine_seconds(run.boundary, self.done)
            kept = quarantine(run, session, ending.name, self.whole, seconds) if seconds else None
            self._record(kept, wait=True)
            transaction.entries += entries

        try:
            run.commit(work)
        except StoreError as error:
            if stored := run.stored:
                stored.unsaved += run.mode.pick([ending], [])
                run.detach(error)
            return False
        return True


def minted(minter: Minter) -> list[Entry]:
    return [Entry("placeholder", content=asdict(hidden)) for hidden in minter.fresh.values()]


def quarantine(run: RunContext, session: "Session", source: str, content: Any, seconds: int) -> str:
    from checkrein.store import quarantine as table

    state = run.state
    return table.put(
        session,
        run=state.owner,
        tenant=state.caller.tenant,
        tool=source,
        content=orjson.dumps(content),
        now=run.tools.clock(),
        seconds=seconds,
    )
