"""Predicates and functions that the application registers. A policy file can only name them."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Probabilistic:
    """Marks a predicate or function that guesses, such as a model judge. A rule may use it only to object."""

    function: Callable[..., Any]


Custom = Callable[..., Any] | Probabilistic


@dataclass(frozen=True, slots=True)
class Customs:
    """A predicate returns a bool and a function a JSON value. None from either is unknown."""

    predicates: Mapping[str, Custom] = field(default_factory=dict)
    functions: Mapping[str, Custom] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return name in self.predicates or name in self.functions

    def is_probabilistic(self, name: str) -> bool:
        return isinstance(self.predicates.get(name) or self.functions.get(name), Probabilistic)

    def callable(self, name: str) -> Callable[..., Any]:
        custom = self.predicates.get(name) or self.functions[name]
        return custom.function if isinstance(custom, Probabilistic) else custom


def call_within(seconds: float, function: Callable[..., Any], args: list[Any]) -> Any:
    """Raises TimeoutError on time even if `function` never returns, which is why it gets its own thread."""
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(function(*args))
        except BaseException as error:  # noqa: BLE001 - raised again in the caller, where it denies
            outcome.set_exception(error if isinstance(error, Exception) else RuntimeError())

    threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
    return outcome.result(seconds)
