"""Answers the hook events of coding agents, with one stored run for each conversation."""

import json
import os
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import orjson

from checkrein.core.approval import approve_command
from checkrein.core.errors import CheckreinError, UsageError
from checkrein.core.values import well_formed
from checkrein.gateway.hooks import outcomes
from checkrein.gateway.hooks.hosts import HOSTS, blocked
from checkrein.gateway.hooks.hosts.calls import OTHER_TOOL
from checkrein.gateway.hooks.hosts.common import Event, Outcome, required
from checkrein.gateway.hooks.workspaces import Roots, Workspace, Workspaces, root_of
from checkrein.runtime.run import Run

MAX_EVENT_BYTES = 64 * 2**20
_MOST_CONVERSATIONS = 4096


class Conversations(ABC):
    """What is the same whether the host is on this machine or on another."""

    host_may_approve: ClassVar[bool]
    _roots: dict[str, Roots]

    @abstractmethod
    def _run_id(self, conversation: str) -> str: ...

    @abstractmethod
    def _root(self, folder: str) -> str: ...

    @abstractmethod
    def _run(self, id: str, roots: Roots) -> tuple[Workspace, Run]: ...

    @abstractmethod
    def _how_to_approve(self, approval: str) -> str: ...

    def answer(self, host: str, event: bytes) -> tuple[int, bytes, bytes]:
        """The hook command's exit code, output and error output. Any failure blocks."""
        try:
            return 0, orjson.dumps(self._answer(host, event)), b""
        except Exception as error:  # noqa: BLE001 - on any other ending, hosts let the call run
            cause = error if isinstance(error, CheckreinError) else f"{type(error).__name__} in the hook."
            return blocked(f"Checkrein blocked this, because it could not check it. {cause}")

    def _answer(self, name: str, encoded: bytes) -> dict[str, object]:
        if (host := HOSTS.get(name)) is None:
            raise UsageError(f"The host must be one of {', '.join(HOSTS)}.")
        raw = _decoded(encoded)
        if (stage := host.events.get(required(raw, "hook_event_name", str))) is None:
            return {}
        event = host.read(raw, stage)
        if not event.conversation or not os.path.isabs(event.folder):
            raise UsageError("The event needs a conversation's id and an absolute working folder.")
        workspace, run = self._open(self._run_id(f"{name}:{event.conversation}"), event)
        if stage == "prompt":
            run.record(event.content, role="system" if event.relayed else "user")
            return host.write(event, Outcome())
        call = event
        if event.tool == OTHER_TOOL and _has_own_manifest(workspace, event.args["tool"]):
            call = replace(event, tool=event.args["tool"], args=event.args["input"])
        if stage != "before":
            return host.write(event, outcomes.after(run, call))
        asks = host.asks and self.host_may_approve
        return host.write(event, outcomes.before(workspace, run, call, self._how_to_approve, host_asks=asks))

    def _open(self, id: str, event: Event) -> tuple[Workspace, Run]:
        """A conversation keeps the workspace that it began in, wherever its shell goes."""
        roots = self._roots.get(id) or (self._root(event.folder), *event.other_roots)
        workspace, run = self._run(id, roots)
        if "roots" not in run.notes:
            run.keep({"roots": list(roots)})
        if len(self._roots) > _MOST_CONVERSATIONS:
            self._roots.clear()
        self._roots[id] = kept = tuple(run.notes.get("roots", roots))
        return (workspace, run) if kept == roots else self._run(id, kept)


class HookService(Conversations):
    """`spec` is the user's, and is never looked for in the working folder, which the agent can write."""

    host_may_approve = True

    def __init__(self, spec: str | None, state: str | None) -> None:
        self._workspaces = Workspaces(spec or os.environ.get("CHECKREIN_SPEC"), state)
        self._roots = {}
        self._state = state

    def close(self) -> None:
        self._workspaces.close()

    def _run_id(self, conversation: str) -> str:
        return conversation

    def _root(self, folder: str) -> str:
        return root_of(folder)

    def _run(self, id: str, roots: Roots) -> tuple[Workspace, Run]:
        workspace = self._workspaces.get(roots)
        return workspace, workspace.guard.run(id=id)

    def _how_to_approve(self, approval: str) -> str:
        command = approve_command(approval, self._state, "--remember")
        return f"Ask the user to run `{command}` in their own terminal"


def _has_own_manifest(workspace: Workspace, name: str) -> bool:
    """A server's tool must not get one of the pack's manifests by taking its name."""
    packed = (
        "shell",
        "read_file",
        "search_files",
        "write_file",
        "delete_file",
        "fetch",
        "web_search",
        "host_tool",
    )
    return name in workspace.guard.tools and name not in (*packed, OTHER_TOOL)


def _decoded(encoded: bytes) -> dict[str, object]:
    if len(encoded) > MAX_EVENT_BYTES:
        raise UsageError(f"The event is over {MAX_EVENT_BYTES // 2**20} MiB.")
    try:
        # A host that cuts a long result short can leave half of a surrogate pair.
        raw = orjson.loads(well_formed(json.dumps(json.loads(encoded), ensure_ascii=False)))
    except (ValueError, RecursionError):
        raw = None
    if not isinstance(raw, dict):
        raise UsageError("The event is not a JSON object.")
    return raw
