"""Stands in for a model, and for a provider that makes models from their names."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from inspect import signature
from typing import Any

from agents import Model, ModelProvider, ModelResponse

from checkrein.integrations.openai_agents.model_call import ModelCall
from checkrein.integrations.openai_agents.request import current
from checkrein.integrations.openai_agents.streaming import ENDINGS, Relay
from checkrein.integrations.openai_agents.tools import altered

_PARAMETERS = [*signature(Model.get_response).parameters][1:]


def guard_model(model: str | Model | None) -> str | Model | None:
    """A name is left to `GuardedProvider`."""
    return GuardedModel(model) if isinstance(model, Model) and not isinstance(model, GuardedModel) else model


def bare_model(model: str | Model | None) -> str | Model | None:
    return model.wrapped if isinstance(model, GuardedModel) else model


class GuardedModel(Model):
    def __init__(self, wrapped: Model) -> None:
        self.wrapped = wrapped
        for name in (
            "_cleanup_on_run_end",
            "_get_request_settings",
            "close",
            "get_default_model_settings",
            "get_live_input_mode",
            "get_retry_advice",
        ):
            setattr(self, name, getattr(wrapped, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "wrapped"), name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        wait, model_call = current().adapter.wait, await self._begin(args, kwargs)
        with model_call.turn:
            response = await self.wrapped.get_response(**model_call.sent)
            output = await wait(model_call.finish, response.output, response.usage, response.response_id)
        return altered(response, output=output)

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        request, model_call = current(), await self._begin(args, kwargs)
        relay, done = Relay(model_call.turn), []
        with model_call.turn:
            # By position, as the SDK passes them, since a custom model may have named them otherwise.
            sent = dict(model_call.sent)
            ordered = [sent.pop(name) for name in _PARAMETERS[: len(args)]]
            events: Any = self.wrapped.stream_response(*ordered, **sent)
            async with aclosing(events) as stream:
                async for event in stream:
                    if event.type == "response.output_item.done":
                        done.append(event.item)
                    if event.type in ENDINGS:
                        whole = event.response
                        output = await request.adapter.wait(
                            model_call.finish, whole.output or done, whole.usage, whole.id
                        )
                        shown = relay.ending(event, output)
                    else:
                        shown = relay.passed(event)
                    for one in request.context.mode.pick(shown, [event]):
                        yield one

    async def _begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall:
        request, given = current(), dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        return await request.adapter.wait(ModelCall, request, self.wrapped, given)


class GuardedProvider(ModelProvider):
    def __init__(self, wrapped: ModelProvider) -> None:
        self.wrapped = wrapped
        self._models: dict[str | None, GuardedModel] = {}

    def get_model(self, model_name: str | None) -> Model:
        model, known = self.wrapped.get_model(model_name), self._models.get(model_name)
        if not (known and known.wrapped is model):
            known = self._models[model_name] = GuardedModel(model)
        return known

    async def aclose(self) -> None:
        await self.wrapped.aclose()
