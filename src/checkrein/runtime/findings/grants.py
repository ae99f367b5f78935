"""Grants so wide that they bound nothing."""

import ipaddress
import os
import re
import shlex
from collections.abc import Iterator

from checkrein.engine.tool import Tools
from checkrein.runtime.findings.finding import DoctorFinding, Severity
from checkrein.spec.models import Settings
from checkrein.spec.nodes import KeyPath

_WILDCARD = re.compile(r"[*?]|\[[^\]]*\]")
_RUNS_ANYTHING = re.compile(r"\*|(?:ba|da|z)?sh|env|eval|sudo|xargs|python[\d.]*|node|perl|ruby|npx|uvx")


def wildcard_grants(tools: Tools) -> Iterator[DoctorFinding]:
    settings = tools.spec.settings
    acts = any(tool.manifest.enabled and tool.manifest.effect != "read" for tool in tools.values())
    for name, agent in settings.agents.items():
        if agent.tools is None:
            what = "is unset, so the agent gets every tool, and any that is added later"
            yield _grant(("agents", name, "tools"), what, "List its tools.", "warning" if acts else "note")
    for kind, globs in settings.trusted.items():
        if wide := [glob for glob in globs if _matches_outsiders(kind, glob)]:
            what = f"holds `{wide[0]}`, which matches values that an outsider can choose"
            yield _grant(("trusted", kind), what, "Name the values, or a domain that you control.")
    for path, hosts in _host_lists(tools):
        if wide := [host for host in hosts or () if _is_any_host(host)]:
            yield _grant(path, f"holds `{wide[0]}`, which covers anybody's hosts", "Name the hosts.")
    if wide := [rule for rule in settings.shell.allow if _runs_anything(rule)]:
        what = f"holds `{wide[0]}`, which can run any code"
        yield _grant(("shell", "allow"), what, "Name the program and its subcommand or script.")
    for path, roots in _root_lists(settings):
        if any(os.path.normpath(root) in ("/", "~") for root in roots or ()):
            yield _grant(path, "holds a whole disk or home folder", "Name the folders that the tools need.")


def _grant(path: KeyPath, what: str, fix: str, severity: Severity = "warning") -> DoctorFinding:
    key = ".".join(map(str, path))
    return DoctorFinding("wildcard_grant", severity, key, f"`{key}` {what}.", fix, path)


def _host_lists(tools: Tools) -> Iterator[tuple[KeyPath, list[str] | None]]:
    network = tools.spec.settings.network
    yield ("network", "allow"), network.allow
    for name, surface in network.surfaces:
        yield ("network", "surfaces", name, "allow"), surface.allow
    for section in ("exceptions", "credentials"):
        for name, entry in getattr(network, section).items():
            yield ("network", section, name, "hosts"), entry.hosts
    for name, tool in tools.items():
        if isinstance(tool.manifest.egress, list):
            yield ("tools", name, "egress"), tool.manifest.egress


def _root_lists(settings: Settings) -> Iterator[tuple[KeyPath, list[str] | None]]:
    """An agent's own roots can only narrow these."""
    for key in ("roots", "write_roots", "scratch"):
        yield ("files", key), getattr(settings.files, key)


def _matches_outsiders(kind: str, glob: str) -> bool:
    if kind == "email":
        return _is_any_host(glob.rpartition("@")[2])
    if kind == "url":
        return _is_any_host(re.split("[/:]", glob.split("://")[-1])[0])
    return "*" in glob and not any(map(str.isalnum, _WILDCARD.sub("", glob)))


def _is_any_host(pattern: str) -> bool:
    """Anybody can register a name that matches `*.com`, `*acme.example` or `acme.*`."""
    *wild, tail = _WILDCARD.split(pattern)
    if wild:
        return "." not in tail.partition(".")[2]
    try:
        return ipaddress.ip_network(pattern, strict=False).prefixlen == 0
    except ValueError:
        return False


def _runs_anything(rule: str) -> bool:
    program, *arguments = shlex.split(rule)
    open_ended = program == "*" or arguments in (["*"], ["-c", "*"], ["-e", "*"], ["-m", "*"])
    return open_ended and _RUNS_ANYTHING.fullmatch(os.path.basename(program)) is not None
