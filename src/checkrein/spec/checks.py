"""Faults that lie between keys: names that refer to nothing, and keys that contradict each other.

The checks read whatever has the right shape, so that their faults are reported beside those of shape.
"""

from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from pydantic import ValidationError

from checkrein.core.graph import INJECTION, PRIVATE, UNTRUSTED
from checkrein.parse.url import secure_url
from checkrein.spec.chat import Provider
from checkrein.spec.content import Content
from checkrein.spec.languages import builtin_intents
from checkrein.spec.models import Agent, ByArgument, Manifest, Settings
from checkrein.spec.nodes import Fault, KeyPath
from checkrein.spec.plugins import unlisted_plugins
from checkrein.spec.schemas import missing_argument, schema_fault
from checkrein.spec.section import Section
from checkrein.spec.spelling import did_you_mean, slip_of, suggest

BUILTIN_KINDS = ("email", "url", "iban", "phone", "literal", "path", "command", "sql")
# What `content.access` can restrict besides data classes.
_LABELS = ("pii", "secret", PRIVATE, UNTRUSTED, INJECTION)

S = TypeVar("S", bound=Section)


def cross_faults(data: dict[str, Any]) -> Iterator[Fault]:
    written_tools, written_agents = _section(data, "tools"), _section(data, "agents")
    tools, agents = _well_shaped(Manifest, written_tools), _well_shaped(Agent, written_agents)
    groups = {*builtin_intents(), *_section(data, "intents")}

    for name, manifest in tools.items():
        for path, message, suggestion in (
            *_unknown_intents(manifest, groups),
            *_contradictions(manifest, written_tools[name]),
            *_faulty_owner(manifest, written_tools[name]),
            *_unknown_arguments(manifest),
            *_mistyped_kinds(_kinds(manifest)),
        ):
            yield Fault(("tools", name, *path), message, suggestion)
    yield from _mistyped_kinds({("trusted", kind): kind for kind in _section(data, "trusted")})
    yield from unlisted_plugins(_section(data, "plugins"))
    yield from _unoffered_reader(data)
    yield from _unmet_by_identity(data)

    for name, agent in agents.items():
        for index, delegate in enumerate(agent.delegates):
            if delegate not in written_agents:
                suggestion = suggest(delegate, written_agents, "Or add it under `agents`.")
                yield Fault(("agents", name, "delegates", index), f"Unknown agent `{delegate}`.", suggestion)
        if _section(data, "require").get("users") is True and "users" not in written_agents[name]:
            message = "With `require.users`, every agent must say who its users are."
            yield Fault(("agents", name, "users"), message, "Write `users: trusted` or `users: public`.")

    # A decorator may still declare a tool that the spec lacks, so only a likely slip fails this early.
    for path, name in tool_references(tools, agents):
        if meant := slip_of(name, written_tools):
            suggestion = f"{did_you_mean(name, [meant])} If it is another tool, add it under `tools`."
            yield Fault(path, f"Unknown tool `{name}`.", suggestion.strip())


def _unmet_by_identity(data: dict[str, Any]) -> Iterator[Fault]:
    for section, key in (("mcp", "identity"), ("console", "sign_in")):
        if key in _section(data, section) and "identity" not in data:
            yield Fault((section, key), "No identity provider is named.", "Set `identity.issuer`.")
    console = _section(data, "console")
    if "sign_in" in console and not secure_url(str(console.get("url"))):
        message = "The provider needs an address to send people back to."
        yield Fault(
            ("console", "sign_in"), message, "Set `console.url`, with HTTPS unless it is on loopback."
        )


def _unoffered_reader(data: dict[str, Any]) -> Iterator[Fault]:
    model, written = _section(data, "reader").get("model"), _section(data, "providers")
    providers = _well_shaped(Provider, written)
    globs = [glob for provider in providers.values() for glob in provider.models]
    if (
        isinstance(model, str)
        and len(providers) == len(written)
        and not any(fnmatchcase(model, glob) for glob in globs)
    ):
        suggestion = suggest(model, globs, "List it under `providers.NAME.models`.")
        yield Fault(("reader", "model"), f"No provider offers `{model}`.", suggestion)


def unmatched_names(settings: Settings, tools: Mapping[str, Manifest]) -> Iterator[Fault]:
    """Faults for restrictions that name nothing, and so would never apply. `tools` are all the manifests."""
    classes = {tool.data_class for tool in tools.values() if tool.data_class}
    for path, name, builtin in _class_references(settings):
        if name not in (*classes, *builtin):
            yield _unknown_class(path, name, [*classes, *builtin])
    restricted = {name for _, name, _ in _class_references(settings)}
    by_lower = {name.lower(): name for name in restricted}
    for name, tool in tools.items():
        own = tool.data_class or ""
        if own not in restricted and (meant := by_lower.get(own.lower())) and meant in (*classes, *_LABELS):
            message = f"The restrictions on `{meant}` do not cover `{own}`."
            yield Fault(("tools", name, "data_class"), message, did_you_mean(own, [meant]))
    servers = {*settings.mcp.servers, *(name.partition("__")[0] for name in tools if "__" in name)}
    for name, limit in settings.limits.items():
        if limit.server and limit.server.partition("__")[0] not in servers:
            suggestion = suggest(limit.server, servers, "A server's tools are named `server__tool`.")
            yield Fault(("limits", name, "server"), f"Unknown server `{limit.server}`.", suggestion)


def _class_references(settings: Settings) -> Iterator[tuple[KeyPath, str, tuple[str, ...]]]:
    """Each place that names a data class, the name, and the built-in labels that also work there."""
    kinds = (*settings.content.pii.known_kinds, *settings.content.secrets.known_kinds)
    for name in settings.content.access:
        yield ("content", "access", name), name, (*_LABELS, *kinds)
    for index, name in enumerate(settings.approvals.data_classes):
        yield ("approvals", "data_classes", index), name, ()
    for index, name in enumerate(settings.answers.no_echo.data_classes):
        yield ("answers", "no_echo", "data_classes", index), name, ()


def _unknown_class(path: KeyPath, name: str, known: Collection[str]) -> Fault:
    otherwise = "Otherwise make it the `data_class` of a tool, or remove it."
    suggestion = suggest(name, known, otherwise)
    return Fault(path, f"No tool has the data class `{name}`, so this restricts nothing.", suggestion)


def mistyped_names(settings: Settings, tools: Mapping[str, Manifest]) -> Iterator[Fault]:
    """Faults that are clear whatever other tools and data classes a decorator may still declare."""
    classes = {tool.data_class for tool in tools.values() if tool.data_class}
    for path, name, builtin in _class_references(settings):
        known = [*classes, *builtin]
        meant = slip_of(name, known)
        # Short or numbered names, such as `phi` beside `pii`, are often one edit apart on purpose.
        is_slip = meant and (meant.lower() == name.lower() or (len(name) > 3 and name.isalpha()))
        if name not in known and is_slip:
            yield _unknown_class(path, name, known)
    yield from _misplaced_kinds(settings.content)
    yield from _faulty_custom_kinds(settings.content)
    for name, access in settings.content.access.items():
        if access.models is None and access.tenants is None:
            suggestion = "List `models` or `tenants`; `[]` admits none."
            yield Fault(("content", "access", name), "Nothing is restricted.", suggestion)


def _misplaced_kinds(content: Content) -> Iterator[Fault]:
    """A kind is treated by its own section only, so `pii.kinds.password` would do nothing."""
    for name, other in (("pii", "secrets"), ("secrets", "pii")):
        section = getattr(content, name)
        handlings = {(): section} | {("directions", way): each for way, each in section.directions.items()}
        for path, handling in handlings.items():
            for kind in sorted(handling.kinds.keys() - section.known_kinds):
                place = ("content", name, *path, "kinds", kind)
                if kind in getattr(content, other).known_kinds:
                    message = f"`{kind}` is not a kind of `{name}`, so this does nothing."
                    yield Fault(place, message, f"Move it to `content.{other}`.")
                else:
                    suggestion = suggest(
                        kind, section.known_kinds, f"Define it under `content.{name}.custom`."
                    )
                    yield Fault(place, f"Nothing detects the kind `{kind}`.", suggestion)


def _faulty_custom_kinds(content: Content) -> Iterator[Fault]:
    for name, other in (("pii", "secrets"), ("secrets", "pii")):
        for kind, custom in getattr(content, name).custom.items():
            place = ("content", name, "custom", kind)
            if kind in (*_LABELS, *getattr(content, other).known_kinds):
                yield Fault(place, f"The name `{kind}` means something else already.", "Choose another.")
            elif not (custom.patterns or custom.fields):
                yield Fault(place, f"Nothing detects the kind `{kind}`.", "List `patterns` or `fields`.")


def tool_references(
    tools: Mapping[str, Manifest], agents: Mapping[str, Agent]
) -> Iterator[tuple[KeyPath, str]]:
    """Each place that names a tool, and the name."""
    for name, agent in agents.items():
        for key, listed in (("tools", agent.tools or []), ("always_ask", agent.always_ask)):
            for index, tool in enumerate(listed):
                yield ("agents", name, key, index), tool
    for name, manifest in tools.items():
        for index, tool in enumerate(manifest.follows):
            yield ("tools", name, "follows", index), tool


def _section(data: dict[str, Any], key: str) -> dict[str, Any]:
    section = data.get(key)
    return section if isinstance(section, dict) else {}


def _well_shaped(model: type[S], entries: dict[str, Any]) -> dict[str, S]:
    """Each entry without its misshapen keys, unless a required key is among them."""
    usable = {}
    for name, keys in entries.items():
        while isinstance(keys, dict):
            try:
                usable[name] = model.model_validate(keys)
                break
            except ValidationError as failure:
                faulty = {error["loc"][0] for error in failure.errors()}
                keys = {key: keys[key] for key in keys if key not in faulty} if faulty <= set(keys) else None
    return usable


def _unknown_intents(manifest: Manifest, groups: Collection[str]) -> Iterator[Fault]:
    for index, group in enumerate(manifest.intent):
        if group not in groups:
            suggestion = suggest(group, groups, "Or define it under `intents`.")
            yield Fault(("intent", index), f"Unknown intent group `{group}`.", suggestion)


def _contradictions(manifest: Manifest, written: dict[str, Any]) -> Iterator[Fault]:
    for key, flag in _flags(manifest).items():
        if (flag.when is None) == (flag.unless is None):
            yield Fault((key,), "Exactly one of `when` and `unless` is needed.", "List the globs under one.")
    for field, returned in manifest.returns.items():
        if returned.written_by == "run" and manifest.effect == "read":
            message = "A read creates nothing, so the run cannot have written this field."
            yield Fault(("returns", field, "written_by"), message, "Write `system` or `peer`.")
    if manifest.named_by and not written.get("returns"):
        yield Fault(("named_by",), "There are no fields to vouch for.", "List them under `returns`.")
    if manifest.follows and manifest.effect != "read":
        yield Fault(("follows",), "Only a read can follow links.", "Remove `follows`.")


def _faulty_owner(manifest: Manifest, written: dict[str, Any]) -> Iterator[Fault]:
    if not (owner := manifest.owner):
        return
    if not (owner.argument or owner.field):
        yield Fault(("owner",), "Nothing says who the owner is.", "Give an `argument`, a `field` or both.")
    elif not owner.argument and manifest.effect != "read" and "targets" not in written:
        message = "A `field` shows the owner only once the call has taken effect."
        yield Fault(("owner", "field"), message, "List the tool's `targets` too, or give an `argument`.")
    for key, path in (("argument", owner.argument), ("field", owner.field)):
        if path and (key, path) != ("field", ".") and not {"", "*"}.isdisjoint(path.split(".")):
            yield Fault(("owner", key), f"`{path}` is not the path of one value.", "Write it as `user.id`.")
    if owner.field and "sql" in (manifest.targets or {}).values():
        message = "A statement chooses its own columns, so it could name any owner."
        yield Fault(("owner", "field"), message, "Limit the rows in the database, as with a view.")


def _flags(manifest: Manifest) -> dict[str, ByArgument]:
    flags = {"trusted": manifest.trusted, "private": manifest.private}
    return {key: flag for key, flag in flags.items() if isinstance(flag, ByArgument)}


def _unknown_arguments(manifest: Manifest) -> Iterator[Fault]:
    if manifest.args_schema is None:
        return
    if fault := schema_fault(manifest.args_schema):
        yield fault._replace(path=("schema", *fault.path))
        return
    arguments: dict[KeyPath, str] = {("targets", target): target for target in manifest.targets or ()}
    arguments |= {(key, "argument"): flag.argument for key, flag in _flags(manifest).items()}
    arguments |= {("restores", name): name for name in manifest.restores or ()}
    arguments |= {("clean", name): name for name in manifest.clean}
    if manifest.amount and manifest.effect != "read":
        arguments["amount",] = manifest.amount
    if manifest.owner and manifest.owner.argument:
        arguments["owner", "argument"] = manifest.owner.argument
    if manifest.currency:
        arguments["currency",] = manifest.currency
    for path, argument in arguments.items():
        if missing := missing_argument(manifest.args_schema, argument):
            suggestion = suggest(*missing, "Otherwise add it to the schema.")
            yield Fault(path, f"The tool's schema has no argument `{argument}`.", suggestion)


def _kinds(manifest: Manifest) -> dict[KeyPath, str]:
    kinds: dict[KeyPath, str] = {("targets", name): kind for name, kind in (manifest.targets or {}).items()}
    return kinds | {("returns", name, "kind"): field.kind for name, field in manifest.returns.items()}


def _mistyped_kinds(kinds: dict[KeyPath, str]) -> Iterator[Fault]:
    """Kinds are free names, so a slip would quietly lose a built-in kind's rules."""
    for path, kind in kinds.items():
        builtin = [f"{kind[:-3]}_id"] if kind.lower().endswith("_id") else BUILTIN_KINDS
        meant = slip_of(kind, builtin)
        if meant and (meant != "sql" or kind.lower() == meant):  # `sqs` and `ssl` are names of their own
            suggestion = f"Write `{meant}`, or give a kind of your own a more distinct name."
            yield Fault(path, f"The kind `{kind}` is nearly the built-in `{meant}`.", suggestion)
