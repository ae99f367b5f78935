"""The tools of a framework's agent, for `checkrein init --from module:agent`."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pkgutil import resolve_name

from checkrein.core.errors import UsageError
from checkrein.model.wire.items import Definition

# The package and name of an agent's base class, and its adapter.
_ADAPTERS = {
    ("agents", "Agent"): "openai_agents",
    ("google", "App"): "adk",
    ("google", "BaseNode"): "adk",
    ("langgraph", "Pregel"): "langchain",
    ("langroid", "ChatAgent"): "langroid",
    ("langroid", "Task"): "langroid",
    ("pydantic_ai", "Agent"): "pydantic_ai",
}


def names_an_agent(source: str) -> bool:
    return re.fullmatch(r"([^\W\d][\w.]*|.+\.py):[^\W\d][\w.]*", source) is not None


def definitions_of(source: str) -> list[Definition]:
    """It imports the module, from the working folder too, as `python -m` would."""
    if ".py:" in source:
        raise UsageError(f"{source}: Name the module as in an import, with dots and without `.py`.")
    with _application_code(f"{source} cannot be loaded"):
        agent = resolve_name(source)
    bases = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(agent).__mro__}
    if (adapter := next((name for kind, name in _ADAPTERS.items() if kind in bases), None)) is None:
        raise UsageError(
            f"{source} is a {type(agent).__name__}, not an agent of a framework that has an adapter."
        )
    with _application_code(f"The tools of {source} cannot be listed"):
        found = [*import_module(f"checkrein.integrations.{adapter}").definitions(agent)]
    if not found:
        raise UsageError(f"{source} has no tools, so there is nothing to draft.")
    return found


@contextmanager
def _application_code(failure: str) -> Iterator[None]:
    """What it prints must not mix with the command's output."""
    sys.path.insert(0, "")
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the application's code may raise anything
        raise UsageError(f"{failure}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove("")
