"""Lets code that nobody is waiting for, such as a workflow, wait out an outage where a call would be denied."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol, TypeVar

from checkrein.store.backend import Backend, Unreachable

if TYPE_CHECKING:
    from checkrein.store.session import Session

T = TypeVar("T")


class Patience(Protocol):
    backend: Backend

    def pause(self, error: Unreachable) -> None:
        """Return when it is time to try again, or raise to give up."""

    def once(self, work: "Callable[[Session], T]") -> "Callable[[Session], T]":
        """A transaction's work, made safe to try again when the answer to its commit is lost."""


_PATIENCE: ContextVar[Patience | None] = ContextVar("checkrein_patience", default=None)


@contextmanager
def patiently(patience: Patience) -> Iterator[None]:
    token = _PATIENCE.set(patience)
    try:
        yield
    finally:
        _PATIENCE.reset(token)


def patience_with(backend: Backend) -> Patience | None:
    patience = _PATIENCE.get()
    return patience if patience and patience.backend is backend else None


def until_reached(attempt: Callable[[], T], pause: Callable[[Unreachable], None]) -> T:
    while True:
        try:
            return attempt()
        except Unreachable as error:
            pause(error)
