"""The user's own SDK client, as something that takes and returns JSON. No SDK is imported."""

import asyncio
import ipaddress
import os
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, Protocol, cast
from urllib.parse import urlsplit

from checkrein.core.errors import UsageError
from checkrein.model.wire import redirects
from checkrein.model.wire.common import dumped
from checkrein.model.wire.formats import FORMATS, Format
from checkrein.model.wire.items import Json

TEST_MODE = threading.Event()


class Provider(Protocol):
    format: Format
    live: bool

    def send(self, body: Json) -> Json: ...

    def stream(self, body: Json) -> Generator[Json, None, None]:
        """The events of an answer. Closing the generator closes the HTTP response."""

    async def asend(self, body: Json) -> Json: ...

    def astream(self, body: Json) -> AsyncGenerator[Json, None]: ...


def provider_of(client: Any, api: str | None = None, admit: redirects.Admit = redirects.refuse) -> Provider:
    """`admit` decides on a redirect to another origin."""
    if hasattr(client, "__checkrein_provider__"):
        return cast(Provider, client)
    classes = {(each.__module__.split(".")[0], each.__name__) for each in type(client).__mro__}
    if api not in (None, "chat", "responses"):
        raise UsageError('`api` must be "chat" or "responses".')
    if classes & {("openai", "Responses"), ("openai", "AsyncResponses")} and api != "chat":
        return provider_of(client._client, "responses", admit)
    if classes & {("openai", "OpenAI"), ("openai", "AsyncOpenAI")}:
        name = "openai_responses" if api == "responses" else "openai_chat"
        create = (client.responses if api == "responses" else client.chat.completions).create
        return _Sdk(FORMATS[name], client, create, create, ("openai", "AsyncOpenAI") in classes, admit)
    if api is not None:
        raise UsageError("`api` chooses between the two APIs of an OpenAI client, and fits no other.")
    if classes & {("anthropic", "SyncAPIClient"), ("anthropic", "AsyncAPIClient")}:
        create = client.messages.create
        is_async = ("anthropic", "AsyncAPIClient") in classes
        return _Sdk(FORMATS["anthropic"], client, create, create, is_async, admit)
    if any(each.__module__ == "google.genai.client" for each in type(client).__mro__):
        methods = client.models.generate_content, client.models.generate_content_stream
        return _Sdk(FORMATS["google"], client, *methods, ("google", "AsyncClient") in classes, admit)
    raise UsageError(f"Expected an openai, anthropic or google-genai client, not {type(client).__name__}.")


@dataclass(slots=True)
class _Sdk:
    format: Format
    client: Any = field(repr=False)
    whole: Callable[..., Any] = field(repr=False)
    streamed: Callable[..., Any] = field(repr=False)
    is_async: bool
    admit: redirects.Admit = field(repr=False)
    live: bool = True

    def send(self, body: Json) -> Json:
        self._require_sync()
        self._check_test_mode()
        with self._checking_redirects():
            return _json(self.whole(**body))

    def stream(self, body: Json) -> Generator[Json, None, None]:
        self._require_sync()
        self._check_test_mode()
        with self._checking_redirects():
            events = self.streamed(**body)
        with closing(events):
            with self._checking_redirects():  # Google's request leaves only now
                event = next(rest := iter(events), None)
            while event is not None:
                yield _json(event)
                event = next(rest, None)

    async def asend(self, body: Json) -> Json:
        if not self.is_async:
            return await asyncio.to_thread(self.send, body)
        self._check_test_mode()
        with self._checking_redirects():
            return _json(await self.whole(**body))

    def astream(self, body: Json) -> AsyncGenerator[Json, None]:
        return self._astream(body) if self.is_async else _in_thread(self.stream(body))

    async def _astream(self, body: Json) -> AsyncGenerator[Json, None]:
        self._check_test_mode()
        with self._checking_redirects():
            events = await self.streamed(**body)
        try:
            with self._checking_redirects():
                event = await anext(rest := aiter(events), None)
            while event is not None:
                yield _json(event)
                event = await anext(rest, None)
        finally:
            await (_interrupt(events) if self.format.name == "google" else events.close())

    def _checking_redirects(self) -> AbstractContextManager[None]:
        holder = self.client._api_client if self.format.name == "google" else self.client
        names = ("_client", "_httpx_client", "_async_httpx_client")
        return redirects.checked([getattr(holder, name, None) for name in names], self.admit)

    def _require_sync(self) -> None:
        if self.is_async:
            raise UsageError("This client is asynchronous. Use `await run.achat(...)`.")

    def _check_test_mode(self) -> None:
        if is_test_mode():
            check_test_mode(self.url)

    @property
    def url(self) -> str:
        settings = self.client._api_client._http_options if self.format.name == "google" else self.client
        return str(settings.base_url)


def url_of(provider: Provider) -> str | None:
    """Where an SDK's client sends its requests. Checkrein's own clients are guarded, or send none."""
    return provider.url if isinstance(provider, _Sdk) else None


def check_test_mode(url: str) -> None:
    host = urlsplit(url).hostname or ""
    if is_test_mode() and not _is_loopback(host):
        raise UsageError(f"Test mode refuses to call {host}. Use a scripted model or a loopback server.")


def is_test_mode() -> bool:
    return TEST_MODE.is_set() or os.environ.get("CHECKREIN_TEST_MODE") == "1"


async def _interrupt(events: AsyncGenerator[object, None]) -> None:
    """Close Google's stream. Its `aclose` leaves the response open, but a cancelled read closes it."""

    async def read() -> None:
        async for _ in events:
            pass

    reading = asyncio.create_task(read())
    asyncio.get_running_loop().call_soon(reading.cancel)
    await asyncio.gather(reading, return_exceptions=True)


def _json(answer: object) -> Json:
    if not hasattr(answer, "model_dump"):
        raise UsageError("The server did not answer in the provider's format. Check the client's base URL.")
    return cast(Json, dumped(answer))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def _in_thread(events: Generator[Json, None, None]) -> AsyncGenerator[Json, None]:
    # One thread, so that after a cancellation the close queues behind the read that is still blocked.
    thread, context = ThreadPoolExecutor(1), copy_context()

    def advance() -> Json | None:
        return context.run(next, events, None)

    reading = thread.submit(advance)
    try:
        while (event := await asyncio.wrap_future(reading)) is not None:
            yield event
            reading = thread.submit(advance)
    finally:
        closed = thread.submit(events.close)
        thread.shutdown(wait=False)
        if reading.done():
            await asyncio.wrap_future(closed)
