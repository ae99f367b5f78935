"""`checkrein init`: a first spec."""

import getpass
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli import options
from checkrein.cli.output import count, say, say_json, say_outcome
from checkrein.core.errors import UsageError

if TYPE_CHECKING:
    from checkrein.review.servers import ImportedServers


def init(
    log: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="FILE|MODULE:AGENT",
            help="Draft from saved conversations, an agent, or an MCP client's file.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the spec if it exists.")] = False,
    spec: options.Spec = None,
    state: options.State = None,
    as_json: options.Json = False,
) -> None:
    """Write a starter spec, or draft one from a log, an agent or an MCP client's file."""
    path = spec or Path("checkrein.yaml")
    if log is None:
        _write(path, Path(__file__).with_name("starter.yaml").read_text(encoding="utf-8"), force=force)
        say_outcome(
            {"spec": str(path)}, f"Wrote {path}. Replace its example tools with your own.", as_json=as_json
        )
        return

    from checkrein.review.client_file import read_client_file
    from checkrein.review.servers import import_servers

    if client := read_client_file(log):
        if path.exists() and path.samefile(log):
            raise UsageError(f"{path} is the client's file itself. Choose another path with --spec.")
        held = _held(state) if import_servers(client, {}).values else {}
        adopted = import_servers(client, held)
        _write(path, adopted.spec, force=force)
        _store({name: value for name, value in adopted.values.items() if name not in held}, state)
        stored = list(adopted.values)
        entry = {client.key: {"checkrein": _entry(path, state)}}
        if as_json:
            secrets = {"secrets": adopted.secrets, "stored": stored}
            found = {"servers": list(adopted.servers), **secrets, "left_out": adopted.left_out}
            say_json({"spec": str(path), **found, **entry})
        else:
            _say_adopted(adopted, stored, path)
            say(f"Then replace these servers in {client.path} with:")
            for line in json.dumps(entry, indent=2).splitlines():
                say(line)
    else:
        _draft(log, path, force=force, as_json=as_json)


def _draft(log: Path, path: Path, *, force: bool, as_json: bool) -> None:
    from checkrein.cli.agent_tools import definitions_of, names_an_agent
    from checkrein.review.conversations import Conversation, read_conversations
    from checkrein.review.draft import draft_manifests, to_yaml

    is_agent = names_an_agent(str(log)) and not log.exists()
    drafts = draft_manifests(
        [Conversation([], definitions_of(str(log)))] if is_agent else read_conversations(log)
    )
    if not drafts:
        raise UsageError(f"{log}: It holds no tool calls or definitions, so there is nothing to draft.")
    if not is_agent and path.exists() and path.samefile(log):
        raise UsageError(f"{path} is the log itself. Choose another path with --spec.")
    _write(path, to_yaml(drafts), force=force)
    effects = {draft.name: draft.manifest["effect"] for draft in drafts if draft.manifest}
    left_out = [draft for draft in drafts if not draft.manifest]
    if as_json:
        say_json({"spec": str(path), "tools": effects, "left_out": [draft.name for draft in left_out]})
        return
    say(f"Wrote {path} with {count(len(effects), 'tool')}:")
    for name, effect in effects.items():
        say(f"  {effect:8} {name}")
    for draft in left_out:
        say(f"Left out {draft.name}: {' '.join(draft.notes)}")
    replay = "" if is_agent else f", then run: checkrein replay {log} --spec {path}"
    say(f"These are guesses. Review them{replay or '.'}")
    if not is_agent:
        say(f"To remove needless questions, run: checkrein learn {log} --spec {path}")


def _write(path: Path, text: str, *, force: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("w" if force else "x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        raise UsageError(f"{path} exists. Choose another path with --spec, or pass --force.") from None


def _held(state: str | None) -> dict[str, str]:
    from checkrein.store.vault import Vault

    with options.open_store(state, create=True) as store:
        return Vault(store).group("")


def _store(values: dict[str, str], state: str | None) -> None:
    from checkrein.store.vault import Vault

    if values:
        with options.open_store(state) as store:
            for name, value in values.items():
                Vault(store).set(name, value, by=getpass.getuser())


def _say_adopted(adopted: "ImportedServers", stored: list[str], spec: Path) -> None:
    say(f"Wrote {spec} with {count(len(adopted.servers), 'server')}:")
    for name, server in adopted.servers.items():
        say(f"  {name}" + (f"  (pack {server['pack']})" if "pack" in server else ""))
    for name, why in adopted.left_out.items():
        say(f"Left out {name}, which is not guarded: {why}")
    if stored:
        say(f"The vault now holds {', '.join(stored)}.")
    if missing := [secret for secret in adopted.secrets if secret not in stored]:
        say("Put these in the vault, a header's with any `Bearer ` before it:")
    for secret in missing:
        say(f"  checkrein secrets set {secret}    # {adopted.secrets[secret]}: the file has no value")
    say(f"Draft the manifests with `checkrein tools pin --spec {spec}`, and review them.")
    say(f"Give the agent a `task` in {spec}, or its side effects will ask.")


def _entry(spec: Path, state: str | None) -> dict[str, object]:
    """Clients start it from any folder and with little environment, so every path is absolute."""
    script = Path(sys.executable).with_name("checkrein")
    command, *args = [str(script)] if script.exists() else [sys.executable, "-m", "checkrein"]
    args += ["mcp", "--spec", str(spec.absolute())]
    # A database's URL may hold a password, so only a folder is passed on.
    if (state := state or os.environ.get("CHECKREIN_STATE")) and "://" not in state:
        args += ["--state", os.path.abspath(os.path.expanduser(state))]
    return {"command": command, "args": args}
