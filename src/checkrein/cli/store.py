"""`checkrein store`: prune it, and back it up."""

import os
from pathlib import Path
from typing import Annotated

import typer

from checkrein.cli import options
from checkrein.cli.output import say, say_json
from checkrein.core.errors import StoreError, UsageError

app = typer.Typer(no_args_is_help=True, help="Prune or back up the store.")


@app.command()
def prune(state: options.State = None, spec: options.Spec = None, as_json: options.Json = False) -> None:
    """Remove now what has outlived the spec's `retention`."""
    from checkrein.spec.load import DEFAULT_FILE, load_spec
    from checkrein.store.pruning import Pruning

    if spec is None and not os.path.lexists(DEFAULT_FILE):
        raise UsageError("Name the spec with --spec. The default retention could remove what yours keeps.")
    settings = load_spec(spec).settings.retention
    with options.open_store(state) as store:
        pruning = Pruning(store, settings, store.now)
        if not pruning.begin(only_if_due=False):
            raise StoreError("Another process is pruning the store. Try again in a minute.")
        pruning.run()
        store.empty_wal()
    if as_json:
        say_json(pruning.removed)
    else:
        for kind, number in pruning.removed.items():
            say(f"{number:>9,}  {kind.replace('_', ' ')}")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The new file to write.")],
    state: options.State = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Copy a SQLite store and its workflows, even while in use. The copy does not hold the master key."""
    from checkrein.store import backend_for
    from checkrein.store.backup import back_up

    written = back_up(backend_for(state), file)
    if as_json:
        workflows = str(written[1]) if written[1:] else None
        say_json({"file": str(file), "bytes": file.stat().st_size, "workflows_file": workflows})
    else:
        names = " and ".join(map(str, written))
        say(f"Wrote {names}. Restoring needs the master key: keep a copy of that somewhere else.")
