"""Answers the hook events of coding agents, with one stored run for each conversation."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

import orjson

from checkrein.core.approval import approve_command
from checkrein.core.errors import CheckreinError, UsageError
from checkrein.core.values import well_formed
from checkrein.gateway.hooks import outcomes
from checkrein.gateway.hooks.hosts import HOSTS, blocked
from checkrein.gateway.hooks.hosts.calls import HOST_TOOL, MCP_TOOL, OTHER_TOOL, UNKNOWN_TOOL
from checkrein.gateway.hooks.hosts.common import UNKNOWN_PARENT, Event, Host, Json, Outcome, required
from checkrein.gateway.hooks.hosts.servers import gateway_files, local_paths
from checkrein.gateway.hooks.workspaces import Roots, Workspace, Workspaces, root_of
from checkrein.runtime import host_calls, host_link
from checkrein.runtime.run import Run

MAX_EVENT_BYTES = 64 * 2**20
_MOST_CONVERSATIONS = 4096


class Conversations(ABC):
    """What is the same whether the host is on this machine or on another."""

    host_may_approve: ClassVar[bool]
    reads_host_files: ClassVar[bool] = False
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
        workspace, run = self._open(self._run_id(f"{name}:{event.conversation}"), event)
        roots: Roots = tuple(run.notes.get("roots") or [event.folder])
        if not host_calls.has_begun(run):
            self._begin(name, raw, event, run, roots)
        if stage in ("start", "prompt"):
            self._hear(host, event, run, roots)
            return host.write(event, Outcome())
        if event.schedules:
            for each in (run, self._schedule(name, roots)):
                host_calls.expect_prompts(each, [event.schedules], "system")
        call = _as_judged(event, workspace, run, roots)
        if stage != "before":
            return host.write(event, outcomes.after(run, call))
        asks = host.asks and self.host_may_approve
        judge = partial(outcomes.before, workspace, run, call, self._how_to_approve, host_asks=asks)
        files = self._gateway_files(host, raw, roots[0]) if event.tool == MCP_TOOL else None
        return host.write(event, judge() if files is None else _to_gateway(run, event, call, files, judge))

    def _begin(self, name: str, raw: Json, event: Event, run: Run, roots: Roots) -> None:
        """The start event tells of a fork. Where no hook is installed for it, the transcript does."""
        parent = HOSTS[name].parent(raw) if self.reads_host_files else None
        if event.stage == "start" and not run.last:
            parent = (parent or UNKNOWN_PARENT) if event.continues else ""
        if parent == "":
            host_calls.begin(run)
        elif parent:
            known = (
                None if parent == UNKNOWN_PARENT else self._run(self._run_id(f"{name}:{parent}"), roots)[1]
            )
            host_calls.begin_fork(run, known, self._schedule(name, roots))

    def _schedule(self, name: str, roots: Roots) -> Run:
        """Holds what any of a host's conversations has scheduled, for forks whose parent is unknown."""
        return self._run(self._run_id(f"{name}:scheduled"), roots)[1]

    def _hear(self, host: Host, event: Event, run: Run, roots: Roots) -> None:
        if self.reads_host_files:  # another conversation, which may have read anything, left these
            host_calls.expect_prompts(run, host.scheduled(roots[0]), "context")
        for role, text in event.messages:
            host_calls.hear(run, role, text)

    def _gateway_files(self, host: Host, raw: Json, root: str) -> list[str] | None:
        """None unless every entry that may have started the call's server starts our MCP gateway."""
        found = (
            [gateway_files(entry, root) for entry in host.servers(raw, root)] if self.reads_host_files else []
        )
        return [file for files in found for file in files or ()] if found and None not in found else None

    def _open(self, id: str, event: Event) -> tuple[Workspace, Run]:
        """A conversation keeps the workspace that it began in, wherever its shell goes."""
        if not event.conversation or not os.path.isabs(event.folder):
            raise UsageError("The event needs a conversation's id and an absolute working folder.")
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
    reads_host_files = True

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


def _to_gateway(
    run: Run, event: Event, call: Event, files: list[str], judge: Callable[[], Outcome]
) -> Outcome:
    """A call to our MCP gateway, which is told whose it is, and what the user has accepted if the host sends it."""
    name = event.args["tool"]
    if call.tool != name and host_calls.leave_to_gateway(run, call.tool, call.args, files):
        host_link.announce(run, name, event.args["input"])
        return Outcome()
    asked = run.mode.pick(host_calls.check(run, call.tool, call.args).objections, ())
    if (outcome := judge()).action != "deny":
        host_link.announce(run, name, event.args["input"], asked)
    return outcome


def _as_judged(event: Event, workspace: Workspace, run: Run, roots: Roots) -> Event:
    """The call, as one of a tool that has a manifest."""
    if event.tool not in (MCP_TOOL, OTHER_TOOL, UNKNOWN_TOOL):
        return event
    name, given = event.args["tool"], event.args["input"]
    if _has_own_manifest(workspace, name):
        return replace(event, tool=name, args=given)
    if event.tool == MCP_TOOL:
        paths = local_paths(name, given, event.folder, roots)
        return replace(event, tool=OTHER_TOOL, args=event.args | {"paths": paths})
    is_harmless = event.tool == UNKNOWN_TOOL and _is_harmless(event, run)
    return replace(event, tool=HOST_TOOL if is_harmless else OTHER_TOOL)


def _is_harmless(event: Event, run: Run) -> bool:
    """A host's unknown tool taints no run that is clean, and that has no objection to it as an `other_tool`."""
    if event.stage != "before":
        return host_calls.is_running(run, HOST_TOOL, event.args)
    return not (host_calls.is_exposed(run) or host_calls.check(run, OTHER_TOOL, event.args).objections)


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
