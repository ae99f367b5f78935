"""Ready tools, built on the guarded primitives."""

from collections.abc import Callable
from typing import Any

from checkrein.core.errors import UsageError
from checkrein.parse.url import parse_url
from checkrein.runtime.guard import Guard
from checkrein.runtime.run import current_run
from checkrein.runtime.sandboxed import Command, Python, sandboxed

__all__ = ["Command", "Python", "install", "sandboxed"]


def install(guard: Guard, *names: str) -> dict[str, Callable[..., Any]]:
    """Declare these tools, or all of them. `run_python` can call the others that are installed with it."""
    installed: dict[str, Callable[..., Any]] = {}

    @sandboxed
    def run_python(code: str) -> Python:
        """Run Python in a sandbox. Other tools are functions that take keyword arguments."""
        return Python(code, tools={name: tool for name, tool in installed.items() if name != "run_python"})

    ready: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
        "fetch_url": (
            fetch_url,
            {"effect": "read", "targets": {"url": "url"}, "private": False, "category": "web"},
        ),
        "read_file": (read_file, {"effect": "read", **_FILES}),
        "list_files": (list_files, {"effect": "read", **_FILES}),
        "write_file": (write_file, {"effect": "write", "trusted": True, **_FILES}),
        "run_command": (
            run_command,
            {"effect": "write", "targets": {"line": "command"}, "category": "shell", **_CODE},
        ),
        # It can act only through other tools, whose calls are each checked.
        "run_python": (run_python, {"effect": "read", "category": "code", **_CODE}),
    }
    if unknown := set(names) - set(ready):
        raise UsageError(f"There is no ready tool `{min(unknown)}`. They are {', '.join(ready)}.")
    for name in names or ready:
        function, manifest = ready[name]
        installed[name] = guard.tool(function, **manifest)
    return installed


def fetch_url(url: str) -> dict[str, Any]:
    """Fetch a web page or another text resource."""
    parsed = parse_url(url)
    with current_run().http_client() as client:
        response = client.get(parsed.href if parsed else url, follow_redirects=True)
    return {"status": response.status_code, "text": response.text}


def read_file(path: str) -> str:
    """Read a text file."""
    return current_run().files.read_text(path)


def list_files(path: str = ".") -> list[str]:
    """List a folder."""
    return current_run().files.list(path)


def write_file(path: str, text: str) -> str:
    """Create or replace a text file."""
    current_run().files.write_text(path, text)
    return "Written."  # the result is trusted, so it must hold nothing that the caller chose


@sandboxed
def run_command(line: str) -> Command:
    """Run a shell line in a sandbox that has the working folder and no network."""
    return Command(line)


_FILES = {"targets": {"path": "path"}, "egress": False, "category": "filesystem"}
_CODE = {"runs_code": True, "egress": False}
