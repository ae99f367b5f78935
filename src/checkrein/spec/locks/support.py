"""What each check rests on. To loosen one of these settings would hollow out a lock on the check."""

from collections.abc import Iterable
from typing import NamedTuple

from checkrein.spec.nodes import KeyPath, overlap, split


class Support(NamedTuple):
    """A lock on any of `locks` keeps `holds` from loosening. There, `=` is the locked path's own step.

    `reads` are manifest keys that cannot loosen for the tools that the locking layer knows. `grants` are those
    that no later tool may loosen either.
    """

    locks: str
    holds: str = ""
    reads: str = ""
    grants: str = ""


_VOUCHING = "trusted returns creates named_by follows unsent owner"
_TRACING = (
    "trusted flow.named_records flow.scope flow.follow_when_private shell.local network.loopback "
    "agents.*.users agents.*.task agents.*.grants agents.*.confirm reader"
)
_ACTING = (
    "effect risk targets amount currency confirm egress publishes restores shared audience records clean"
)

_SUPPORTS = (
    Support("flow.tracing", _TRACING, _ACTING, _VOUCHING),
    Support("flow.intent", f"{_TRACING} intents", f"{_ACTING} intent", "trusted"),
    Support("flow.trifecta flow.publishing", _TRACING, _ACTING, f"{_VOUCHING} private audience"),
    Support("flow.secrets", _TRACING, f"{_ACTING} secret"),
    Support("flow.named_records flow.scope flow.follow_when_private trusted", "flow.tracing trusted"),
    Support("reader.model", "providers"),
    Support("intents", "flow.intent", "intent"),
    Support("policy", f"policy.default {_TRACING}", "*", f"{_VOUCHING} private"),
    Support("content.secrets", "content.secrets content.restore_in_reply", "restores"),
    Support("content.pii", "content.pii content.restore_in_reply", "restores"),
    Support("content.injection", "content.injection agents.*.users", "effect risk category", "trusted"),
    Support("content.access", "", "data_class"),
    Support("approvals", "plugins.approver", "effect risk data_class"),
    Support("approvals.role", "", "", "approver_role"),
    Support("network", "network.exceptions network.loopback network.bind", "effect targets egress"),
    Support("files", "", "effect targets"),
    Support(
        "files.roots files.write_roots files.outside_reads files.outside_writes",
        "files.roots files.write_roots files.outside_reads files.outside_writes files.scratch",
    ),
    Support("files.deny files.read_only files.roots files.outside_reads", "files.allow files.denied_creates"),
    Support("shell", "", "effect targets"),
    Support("shell.allow shell.asks", "shell.allow shell.asks files.disposable files.scripts"),
    Support("sandbox", "plugins.sandbox", "runs_code"),
    Support("answers", "answers.on_violation", "data_class secret"),
    Support("idempotency", "", "effect risk idempotency"),
    Support("limits", "limits.=", "effect amount"),
    Support("budgets", "budgets.= prices unpriced_models", "cost"),
    Support("unpriced_models", "prices"),
    Support("breaker", "breaker", "", "breaker"),
    Support("tools", "tools.=.effect tools.=.amount tools.=.targets"),
    Support("tools.*.approval tools.*.risk agents.*.always_ask", "plugins.approver"),
    Support("agents", "agents.=.tools agents.=.delegates agents.=.always_ask"),
    Support("require_level", "agents.*.risk"),
    Support("plugins.detectors plugins.judges plugins.evaluators", "plugins.=.="),
    Support("plugins.detectors", "content.injection content.pii content.secrets"),
    Support("mcp.servers", "mcp.servers.="),
)
# What the profiles differ in.
_PROFILE = (
    "flow content.injection content.pii content.secrets approvals idempotency require answers "
    "budgets.turn unpriced_models network.require_allow workflows.purge_on_end"
)
# These take effect in observe mode too, or decide nothing.
_NOT_CHECKS = ("version", "mode", "retention", "workflows", "evals", "doctor", "overridable", "mcp")


def is_check(path: KeyPath) -> bool:
    return path[0] not in _NOT_CHECKS and path[:2] != ("plugins", "allow")


def implied(paths: Iterable[KeyPath]) -> list[KeyPath]:
    """A lock on the profile keeps all that a profile sets from loosening."""
    return [split(each) for each in _PROFILE.split()] if ("profile",) in paths else []


def support(paths: Iterable[KeyPath]) -> tuple[tuple[KeyPath, ...], tuple[KeyPath, ...]]:
    """The `holds` and the `grants` of a lock on these paths."""
    holds, grants = implied(paths), list[KeyPath]()
    for path in (*paths, *holds):
        holds += [("mode",)] * is_check(path)
        for row in _SUPPORTS:
            if any(overlap(split(each), path) for each in row.locks.split()):
                holds += [_beside(split(each), path) for each in row.holds.split()]
                holds += [("tools", "*", key) for key in f"{row.reads} {row.grants}".split()]
                grants += [("tools", "*", key) for key in row.grants.split()]
    return tuple(dict.fromkeys(holds)), tuple(dict.fromkeys(grants))


def _beside(pattern: KeyPath, path: KeyPath) -> KeyPath:
    """A lock that ends above a `=` covers the whole pattern already."""
    if "=" in pattern[len(path) :]:
        return path
    return tuple(path[index] if step == "=" else step for index, step in enumerate(pattern))
