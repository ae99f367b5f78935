import os
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from benchmarks.hook.residents import stop_all

COMPILED = user_cache_path("checkrein")


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch, _isolated):
    """A home and a cache of the test's own, whose resident processes end with it."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(("XDG_", "CLAUDE", "CODEX", "GEMINI"))]:
        monkeypatch.delenv(name)
    # Residents ignore it. A client that took its code from there would be a second installation, with its own.
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("HOME", str(home))
    folder = Path(home, ".cache")
    (folder / "checkrein").mkdir(parents=True)
    for compiled in COMPILED.glob("*.patterns"):  # patterns take seconds to compile again
        (folder / "checkrein" / compiled.name).symlink_to(compiled)
    yield folder
    stop_all(folder)
