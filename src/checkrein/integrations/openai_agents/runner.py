"""An agent is never shown its session, its `RunState` or its `RunConfig`, so requests are met in `Runner`."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from agents import Agent, RunConfig, RunResult, RunResultStreaming, RunState
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
from agents.run_internal.model_provider_lifecycle import (
    _close_runner_owned_model_provider,
    _normalize_run_config_for_runner,
)

from checkrein import Guard, Unguardable, UsageError
from checkrein.integrations.adapter import Adapter, Identify
from checkrein.integrations.openai_agents.agent import AgentCopier, Guarded
from checkrein.integrations.openai_agents.model import GuardedProvider, bare_model, guard_model
from checkrein.integrations.openai_agents.request import REQUEST, Request
from checkrein.integrations.openai_agents.tools import DELEGATE, altered

T = TypeVar("T")
Close = Callable[[], Coroutine[Any, Any, None]]


def guarded(agent: Agent[T], guard: Guard, *, identify: Identify | None = None) -> Agent[T]:
    """A guarded copy of the agent, its hand-offs and its agents as tools. `identify` gets the run's context."""
    if not isinstance(agent, Agent):
        raise UsageError("`guarded` takes an `Agent` of the OpenAI Agents SDK, and then a guard.")
    if isinstance(agent, Guarded):
        raise UsageError(f"`{agent.name}` is guarded already.")
    copied = AgentCopier(Adapter(guard, identify)).agent(agent)
    if not isinstance(runner := get_default_agent_runner(), _Runner):
        set_default_agent_runner(_Runner(runner))
    return copied


class _Runner(AgentRunner):
    """Leaves the work to the runner that was there before, and other agents' requests as they are."""

    def __init__(self, wrapped: AgentRunner) -> None:
        self._wrapped = wrapped

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        with _request(starting_agent, input, options) as (agent, close):
            try:
                return await self._wrapped.run(agent, input, **options)
            finally:
                if close:
                    await close()

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        is_guarded = isinstance(starting_agent, Guarded) or isinstance(
            _active(starting_agent, input), Guarded
        )
        # The SDK's own makes a loop and awaits `run`.
        return (super().run_sync if is_guarded else self._wrapped.run_sync)(starting_agent, input, **options)

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResultStreaming:
        with _request(starting_agent, input, options) as (agent, close):
            result = self._wrapped.run_streamed(agent, input, **options)
        if close:
            result._ensure_model_provider_cleanup_on_completion(close)
        return result


@contextmanager
def _request(
    agent: Agent[Any], input: Any, options: dict[str, Any]
) -> Iterator[tuple[Agent[Any], Close | None]]:
    """Changes `options` in place. The SDK's tasks inherit the request.

    Gives the agent to start with, and what closes a provider that the SDK would have made and closed itself.
    """
    original, copied = DELEGATE.get()
    agent = copied if copied and agent is original else agent
    active, request, close = _active(agent, input), None, None
    if isinstance(active, Guarded):
        AgentCopier(active.checkrein_adapter).agent(active)
        request = Request(active.checkrein_adapter, active, input, options)
    elif isinstance(agent, Guarded):
        raise Unguardable(
            "a `RunState` of an unguarded agent", "Load it with the agent that `guarded` returns."
        )
    if request or options.get("run_config"):
        config, is_made = _normalize_run_config_for_runner(options.get("run_config"))
        options["run_config"] = _configured(config, is_guarded=request is not None)
        close = partial(_close_runner_owned_model_provider, config.model_provider) if is_made else None
    token = REQUEST.set(request)
    try:
        yield agent, close
    finally:
        REQUEST.reset(token)


def _active(agent: Agent[Any], input: Any) -> Agent[Any] | None:
    return input._current_agent if isinstance(input, RunState) else agent


def _configured(config: RunConfig, *, is_guarded: bool) -> RunConfig:
    """A tool may pass its own request's configuration on to an agent that is not guarded."""
    provider = config.model_provider
    if is_guarded == isinstance(provider, GuardedProvider):
        return altered(config, model=guard_model(config.model)) if is_guarded else config
    if isinstance(provider, GuardedProvider):
        return altered(config, model=bare_model(config.model), model_provider=provider.wrapped)
    return altered(config, model=guard_model(config.model), model_provider=GuardedProvider(provider))
