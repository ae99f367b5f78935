"""The narrowest change to a spec that answers one group of refusals."""

from typing import Any

from checkrein.controls.required import requirements
from checkrein.core.decision import Reason
from checkrein.spec.models import Manifest, Settings
from checkrein.spec.remedies import LISTS, UNTRACED
from checkrein.spec.shadow import check_of

Change = dict[str, Any]

_BLANKS = {
    "files.allow": "<path>",
    "files.roots": "<folder>",
    "files.write_roots": "<folder>",
    "network.allow": "<host>",
    "network.ports": "<port>",
}
_MANIFEST: dict[str, Change] = {
    "manifest.unknown_tool": {"effect": "<read, write, spend or destroy>"},
    "manifest.disabled": {"enabled": True},
    "manifest.digest_missing": {"digest": "<the digest in the advice>"},
    "manifest.digest_mismatch": {"digest": "<the digest in the advice>"},
    "flow.undeclared_targets": {"targets": {"<argument>": "<kind>"}},
}


def change_for(settings: Settings, tool: str, agent: str | None, reason: Reason) -> Change | None:
    """Records hold no values, so `<...>` stands for them. None if no setting answers the reason.

    A list replaces the earlier one, so it repeats what is there already.
    """
    code, manifest = reason.code, settings.tools.get(tool)
    if code in _MANIFEST:
        return {"tools": {tool: _MANIFEST[code]}}
    if code in UNTRACED:
        kind = _kind(reason, manifest)
        return {"trusted": {kind: [*settings.trusted.get(kind, ()), f"<{reason.argument or 'value'}>"]}}
    if (
        code == "network.host"
        and manifest
        and isinstance(manifest.egress, list)
        and "`egress`" in reason.suggestion
    ):
        return {"tools": {tool: {"egress": [*manifest.egress, "<host>"]}}}
    if code in LISTS:
        return _by_list(settings, LISTS[code])
    if code == "agent.tool" and agent in settings.agents:
        return {
            "agents": {agent: {"tools": list(dict.fromkeys([*(settings.agents[agent].tools or ()), tool]))}}
        }
    if manifest and (change := _by_manifest(settings, tool, manifest, code)):
        return change
    return _by_shadow(settings, reason)


def _by_list(settings: Settings, setting: str) -> Change:
    section, _, key = setting.partition(".")
    lists, keys = dict(getattr(settings, section)), [key]
    if key == "write_roots":  # they lie within the roots, and are the roots until they are set
        keys = [name for name in ("roots", key) if lists[name] is not None]
    return {section: {name: [*(lists.get(name) or ()), _BLANKS.get(setting, "<command>")] for name in keys}}


def _kind(reason: Reason, manifest: Manifest | None) -> str:
    """A tool that is declared in code has no manifest here, but the advice that was recorded names the kind."""
    advised = reason.suggestion.partition("`trusted.")[2].partition("`")[0]
    return advised or ((manifest and manifest.targets) or {}).get(reason.argument or "", "<kind>")


def _by_manifest(settings: Settings, tool: str, manifest: Manifest, code: str) -> Change:
    change: Change = {}
    if code == "flow.no_intent":
        change["intents"] = {one: [*settings.intents.get(one, ()), "<wording>"] for one in manifest.intent}
    elif code == "manifest.tenant" and manifest.tenants is not None:
        change["tools"] = {tool: {"tenants": [*manifest.tenants, "<tenant>"]}}
    elif code == "approval.required":
        for _, path, waiver in requirements(tool, manifest, settings.approvals):
            if path[0] == "tools":
                change["tools"] = {tool: {path[-1]: waiver}}
            else:
                change.setdefault("approvals", {})[path[-1]] = waiver
    return change


def _by_shadow(settings: Settings, reason: Reason) -> Change | None:
    """Where nothing narrower is known, the check can be left to record while the others are enforced."""
    if reason.code in ("policy.deny", "policy.ask"):
        key, name = "rules", reason.message.partition(" (unknown: ")[0]
        name = "<the rule's file>" if name.startswith("A policy rule ") else name
    else:
        key, name = "checks", check_of(reason.code) or ""
    listed = getattr(settings.shadow, key)
    return {"shadow": {key: [*listed, name]}} if name and name not in listed else None
