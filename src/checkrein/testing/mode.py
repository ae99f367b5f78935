"""Test mode."""

from collections.abc import Iterator
from contextlib import contextmanager

from checkrein.model.wire.provider import TEST_MODE


@contextmanager
def offline() -> Iterator[None]:
    """In every thread, Checkrein refuses a provider's client unless its base URL is loopback."""
    was_on = TEST_MODE.is_set()
    TEST_MODE.set()
    try:
        yield
    finally:
        if not was_on:
            TEST_MODE.clear()
