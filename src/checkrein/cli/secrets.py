"""`checkrein secrets`: change the vault. No command takes a value as an argument, or prints one."""

import getpass
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli import options
from checkrein.cli.output import say, say_json, say_outcome
from checkrein.core.errors import UsageError

if TYPE_CHECKING:
    from checkrein.store.vault import Vault

Name = Annotated[str, typer.Argument(metavar="NAME", help="The secret's name.")]

app = typer.Typer(no_args_is_help=True, help="Keep secrets in the encrypted vault.")


@contextmanager
def _vault(state: str | None, *, create: bool = False) -> Iterator["Vault"]:
    from checkrein.store.vault import Vault

    with options.open_store(state, create=create) as store:
        yield Vault(store)


# Extra arguments are taken and refused here, because the parser's own refusal would print them.
@app.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def set_secret(
    context: typer.Context,
    name: Name,
    state: options.State = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Add or replace a secret. Its value comes from a hidden prompt, or from standard input."""
    from checkrein.store.vault import check_name

    if context.args or "=" in name:
        raise UsageError(
            "Give only the name. Other users and the shell's history can see arguments, "
            "so type the value at the prompt or pipe it in."
        )
    check_name(name)
    value = getpass.getpass(f"Value of {name}: ") if sys.stdin.isatty() else _piped_value()
    with _vault(state, create=True) as vault:
        vault.set(name, value, by=getpass.getuser())
    say_outcome({"set": name}, f"Set {name}.", as_json=as_json)


@app.command("list")
def list_names(
    state: options.State = None, spec: options.UnusedSpec = None, as_json: options.Json = False
) -> None:
    """List the names."""
    with _vault(state) as vault:
        names = vault.names()
    if as_json:
        say_json(names)
    else:
        for line in names or ["No secrets."]:
            say(line)


@app.command()
def delete(
    name: Name, state: options.State = None, spec: options.UnusedSpec = None, as_json: options.Json = False
) -> None:
    """Remove a secret."""
    with _vault(state) as vault:
        vault.delete(name, by=getpass.getuser())
    say_outcome({"deleted": name}, f"Deleted {name}.", as_json=as_json)


@app.command()
def rotate(
    state: options.State = None, spec: options.UnusedSpec = None, as_json: options.Json = False
) -> None:
    """Encrypt every secret under a new data key, and destroy the old key."""
    with _vault(state) as vault:
        version = vault.rotate(by=getpass.getuser())
    say_outcome({"key_version": version}, f"The vault now uses data key {version}.", as_json=as_json)


def _piped_value() -> str:
    from checkrein.store.vault import MAX_SECRET_BYTES, too_large

    data = sys.stdin.buffer.read(2 * MAX_SECRET_BYTES + 1)  # leaves room for what is trimmed below
    if len(data) > 2 * MAX_SECRET_BYTES:
        raise too_large()
    # Bytes that are not UTF-8 become surrogates, which the vault refuses.
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").strip("\n")
