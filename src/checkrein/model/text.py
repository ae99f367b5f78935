"""The content boundary within one run: what a model is shown, and what a user is shown of its reply."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from typing import Any, get_args

from checkrein.content.access import barred
from checkrein.content.boundary import Plan, Processed
from checkrein.content.cleaning import clean
from checkrein.content.known_values import redact_known_values
from checkrein.content.links import LinkRemover, without_untraced_links
from checkrein.content.placeholders import PLACEHOLDER, Minter
from checkrein.content.screening import quarantine_seconds
from checkrein.content.shapes import map_scalars
from checkrein.content.stream import Chain, Filter, Masker, Restorer, UnlessJson, afiltered, filtered
from checkrein.content.wrapping import wrap
from checkrein.core.action import Action
from checkrein.core.decision import Decision
from checkrein.core.errors import CheckreinError, Denied, UsageError
from checkrein.core.finding import Finding
from checkrein.core.graph import UNTRUSTED, Event
from checkrein.core.hooks import Point
from checkrein.core.values import Unreadable, as_text, snapshot
from checkrein.engine.authorize import review
from checkrein.engine.context import RunContext
from checkrein.engine.release import minted, quarantine
from checkrein.flow.kinds import canonical
from checkrein.spec.content import Direction

_NO_TEXT = "(This message holds no text.)"  # providers refuse an empty one


def mask(run: RunContext, value: Any) -> Any:
    return _process(run, value, run.boundary.plan("prompt", hide_all=True)).unless_blocked()


def protect(run: RunContext, value: Any, direction: Direction = "prompt", *, untrusted: bool = False) -> Any:
    """Treat a value as the spec says for this direction. Raises Denied if a finding blocks it."""
    if direction not in get_args(Direction):
        raise UsageError(f"`direction` is one of {', '.join(get_args(Direction))}.")
    if run.mode.observes:
        return value
    settings = run.boundary.settings.injection
    # A warning or a log entry comes from recording the text, which scans it. Here neither would change it.
    is_inert = type(value) is str and settings.action in ("log", "warn") and not settings.quarantine_seconds
    plan = run.boundary.plan(direction, untrusted=untrusted and not is_inert)
    value = _process(run, value, plan).unless_blocked()
    return value if direction == "reply" else redact(run, value, direction)


def redact(run: RunContext, value: Any, direction: Direction) -> Any:
    with run.lock:
        known = run.mode.pick([*run.state.placeholders.by_name.values()], [])
    return redact_known_values(run.boundary, known, value, direction)


def screen(run: RunContext, value: Any, *, untrusted: bool) -> Any:
    """`protect` as a result. It also raises Denied for data that the tenant may not see."""
    value, boundary = protect(run, value, "result", untrusted=untrusted), run.boundary
    if boundary.settings.access:
        exposed = boundary.process(value, boundary.plan("result"), None).exposed
        if reasons := list(barred(run.spec, exposed, "tenant", run.state.caller.tenant)):
            run.mode.stop(Denied(Decision.of(reasons)))
    return value


def hooked(
    run: RunContext,
    point: Point,
    text: str,
    agent: str | None,
    add: Callable[[str], object] = id,
    **details: Any,
) -> str:
    """A prompt or a reply after that point's hooks and judges, whose messages go to `add`. Raises Denied."""
    if not run.guard.hooks.active(point):
        return text
    results = review(run, run.event(point, text, agent, **details), Action.named(point, agent))
    for message in results.added:
        add(message)
    return results.rewrite.value if results.rewrite else text


def user_message(run: RunContext, text: str) -> str:
    """What a user wrote, cleaned as the spec says. Raises Denied if the spec refuses it for an injection."""
    if run.mode.observes:
        return text
    how = run.boundary.settings.clean_prompts
    cleaned = clean(text, how) if how else text
    # Markup can hide an injection, and can split its words.
    if any(map(run.boundary.refuses_prompt, {text, cleaned})):
        raise Denied.because(
            "content.injected_prompt",
            "The message is refused: it looks like a prompt injection.",
            suggestion="Reword it. The setting is `content.injection.refuse_prompts`.",
        )
    return _NO_TEXT if text and not cleaned else cleaned


def restore(run: RunContext, value: Any) -> Any:
    known = run.sync().placeholders.by_name

    def real(name: str) -> str:
        hidden = known.get(name)
        return str(hidden.value) if hidden and hidden.tokenized and hidden.category == "pii" else name

    def restored(_: str, item: Any) -> Any:
        return PLACEHOLDER.sub(lambda found: real(found[0]), item) if isinstance(item, str) else item

    return map_scalars(value, restored)


def render(run: RunContext, value: Any, *, event: int | None = None) -> str:
    """A released result, or an exception, as text for a model: masked, and wrapped if untrusted."""
    if isinstance(value, CheckreinError):
        return str(protect(run, str(value), "result"))
    if isinstance(value, BaseException):
        source = _source(run, event)
        text = error_text(run, value, untrusted=source is None or UNTRUSTED in source.labels)
    else:
        text = redact(run, as_text(value), "result")
    return wrapped(run, text, event)


def wrapped(run: RunContext, text: str, event: int | None) -> str:
    """Text that has passed the boundary, marked as untrusted if its event is. By default, that is the newest."""
    source = _source(run, event)
    if run.mode.observes or (source and UNTRUSTED not in source.labels):
        return text
    warning = source is not None and source.id in run.state.flagged
    return wrap(
        text, run.boundary.settings.wrap, source=source.name if source else "context", warning=warning
    )


def error_text(run: RunContext, error: BaseException, *, untrusted: bool = True) -> str:
    """A tool's exception, treated as a result is and not yet wrapped. Raises Denied."""
    return str(protect(run, f"{type(error).__name__}: {error}", "result", untrusted=untrusted))


def reply(run: RunContext, text: str, *, restores: bool = True) -> str:
    """A model's reply as the user may see it, without images and links that could carry data away."""
    text = protect(run, text, "reply")
    if _removes_links(run):
        text = without_untraced_links(text, partial(_link_traces, run), partial(_is_source, run))
    return restore(run, text) if restores and run.boundary.settings.restore_in_reply else text


def reply_filter(run: RunContext) -> Filter:
    """For one reply that arrives in pieces. What it releases, joined, is `reply` of the whole."""
    masker = UnlessJson(_masker(run, run.boundary.plan("reply")), partial(protect, run, direction="reply"))
    filters: list[Filter] = run.mode.pick([masker, _LinksOnceUntrusted(run)], [])
    return Chain([*filters, restore_filter(run)] if run.boundary.settings.restore_in_reply else filters)


def mask_filter(run: RunContext) -> Filter:
    return UnlessJson(_masker(run, run.boundary.plan("prompt", hide_all=True)), partial(mask, run))


def restore_filter(run: RunContext) -> Filter:
    return Restorer(partial(restore, run))


def through(filter: Filter, chunks: Iterable[str] | AsyncIterable[str]) -> Iterator[str] | AsyncIterator[str]:
    return afiltered(chunks, filter) if isinstance(chunks, AsyncIterable) else filtered(chunks, filter)


class _LinksOnceUntrusted:
    """Whatever makes the pieces may call tools, so the run can turn untrusted after the stream is set up."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._remover: LinkRemover | None = None

    def feed(self, chunk: str) -> str:
        if self._remover is None and _removes_links(self._run):
            self._remover = LinkRemover(partial(_link_traces, self._run), partial(_is_source, self._run))
        return self._remover.feed(chunk) if self._remover else chunk

    def flush(self) -> str:
        return self._remover.flush() if self._remover else ""


def _source(run: RunContext, event: int | None) -> Event | None:
    graph = run.state.graph
    return graph.resolve([event])[0] if event else graph.events[-1] if graph.events else None


def _masker(run: RunContext, plan: Plan) -> Masker:
    position = 0

    def edit(text: str, findings: list[Finding]) -> str:
        nonlocal position
        released = treated(text, findings) if findings else text
        position += len(text)
        return released

    def treated(text: str, findings: list[Finding]) -> str:
        with run.lock:
            minter, done = Minter(run.sync().placeholders), Processed(None)
            done.value = run.boundary.edit(text, findings, plan, minter, done)
            _keep(run, minter)
        if found := done.blocked:
            done.blocked = found._replace(start=position + found.start, end=position + found.end)
        return str(done.unless_blocked())

    reach = max(map(len, run.guard.vault_values()), default=0)
    scanner, only = run.boundary.scanner, plan.categories
    return Masker(
        lambda text: scanner.scan(text, only), lambda text: scanner.settled(text, only), edit, reach
    )


def _process(run: RunContext, value: Any, plan: Plan) -> Processed:
    with run.lock:
        minter = Minter(run.sync().placeholders)
        try:
            done = run.boundary.process(value, plan, minter)
        except Unreadable as fault:
            raise UsageError(f"The value {fault}.") from None
        _keep(run, minter)
        if seconds := quarantine_seconds(run.boundary, done):
            run.commit(lambda work: quarantine(run, work.session, plan.direction, snapshot(value), seconds))
    return done


def _keep(run: RunContext, minter: Minter) -> None:
    if minter.fresh:
        run.add(*minted(minter))


def _removes_links(run: RunContext) -> bool:
    return not run.mode.observes and UNTRUSTED in run.sync().graph.labels


def _is_source(run: RunContext, url: str) -> bool:
    """Whether the run has fetched a link, or a tool would follow it."""
    with run.lock:
        if (key := canonical("url", url)) and run.state.provenance.citations.holds(key):
            return True
        followers = (name for name, one in run.tools.manifests().items() if one.follows and one.enabled)
        return any(_link_traces(run, url, tool) for tool in followers)


def _link_traces(run: RunContext, url: str, tool: str = "") -> bool:
    state = run.state
    with run.lock:
        action = Action.named("", state.caller.agent)._replace(labels=state.graph.labels)
        flow = run.tools.flow_of(tool)
        return flow.link_traces(action, state.provenance, state.is_public(action.agent), url)
