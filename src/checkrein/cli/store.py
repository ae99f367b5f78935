"""`checkrein store`: prune it, back it up, and replace its master key."""

import getpass
import os
from pathlib import Path
from typing import Annotated

import typer

from checkrein.cli import options
from checkrein.cli.output import count, say, say_json
from checkrein.core.errors import StoreError, UsageError

app = typer.Typer(no_args_is_help=True, help="Prune or back up the store, or replace its master key.")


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


@app.command()
def replace_key(
    distrust_memory: Annotated[
        bool,
        typer.Option("--distrust-memory", help="Recall the memory entries signed until now as untrusted."),
    ] = False,
    state: options.State = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Replace the master key, and encrypt the store again. Stop the processes that use it first.

    A key file is replaced by a generated one, and CHECKREIN_MASTER_KEY by CHECKREIN_NEW_MASTER_KEY.
    """
    from checkrein.store import key_replacement

    done = key_replacement.replace_key(state, by=getpass.getuser(), distrust_memory=distrust_memory)
    if as_json:
        say_json({name: str(one) if isinstance(one, Path) else one for name, one in done._asdict().items()})
        return
    say(f"Replaced the master key, and encrypted {count(done.encrypted, 'value')} again.")
    if done.unreadable:
        say(f"Left {count(done.unreadable, 'value')} that had been altered and could not be read.")
    if done.key_file:
        say(f"The new key is {done.key_file}. Back it up, and restart the processes that use the store.")
        say(f"Earlier backups need the old key. Move {done.retired_key_file} to a safe place.")
    else:
        say("Restart every process that uses the store, with the new key in CHECKREIN_MASTER_KEY.")
        say("Earlier backups need the old key.")
    if not distrust_memory:
        say("Memory entries that the old key signed stay trusted. `--distrust-memory` ends that.")
