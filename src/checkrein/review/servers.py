"""A spec for the servers in a client's file. Its credentials become names in the vault."""

import json
import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from checkrein.core.errors import SpecError, UsageError
from checkrein.parse.url import parse_url
from checkrein.review.client_file import ClientFile
from checkrein.review.credentials import holds_credential, is_setting
from checkrein.review.draft import dump_yaml
from checkrein.spec.load import load_spec

_HEADER = """\
# The servers behind `checkrein mcp`. A tool is served once it has a manifest:
# from its server's `pack`, or from `checkrein tools pin`.
version: 1
profile: production

# Without the hook, side effects ask until a task says what is wanted, and where:
# agents:
#   helper: {task: Review and commit the changes in /home/ana/project.}

"""
_PACKS = {
    "filesystem": r"@modelcontextprotocol/server-filesystem|mcp-server-filesystem|mcp/filesystem",
    "git": r"mcp[-_]server[-_]git|mcp/git",
    "fetch": r"mcp[-_]server[-_]fetch|mcp/fetch",
    "github": r"github-mcp-server|api\.githubcopilot\.com/mcp/?",
    "playwright": r"@playwright/mcp|playwright-mcp|mcp/playwright",
    "slack": r"@modelcontextprotocol/server-slack|mcp-server-slack|slack-mcp-server|mcp/slack",
    "notion": r"notion-mcp-server|mcp/notion",
    "atlassian": r"mcp[-_]atlassian|mcp/atlassian",
    "supabase": r"mcp-server-supabase|mcp\.supabase\.com/mcp(?:\?.*)?",
    "postgres": r"@modelcontextprotocol/server-postgres|mcp-server-postgres|postgres-mcp|mcp/postgres",
}
_VARIABLE = re.compile(r"\$\{")
_PROTOCOLS = ("accept", "content-type")  # headers that the gateway sets itself
_FIELDS = {"command": str, "url": str, "cwd": str, "args": list, "env": dict, "headers": dict}


@dataclass(slots=True)
class ImportedServers:
    """A spec drafted from a client's servers.

    `secrets` says where each vault entry's value is now, and `values` has those that the file spells out.
    `left_out` says why a server is not in the spec.
    """

    network: dict[str, dict[str, Any]] = field(default_factory=dict)
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict, repr=False)
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def sections(self) -> dict[str, Any]:
        return {"mcp": {"servers": self.servers}} | ({"network": self.network} if self.network else {})

    @property
    def spec(self) -> str:
        return _HEADER + dump_yaml(self.sections)


class _LeftOut(Exception):
    pass


def import_servers(client: ClientFile, vault: Mapping[str, str]) -> ImportedServers:
    """A name under which the `vault` has another value is not used: that secret may be another server's."""
    adopted = ImportedServers()
    for given, entry in client.servers.items():
        try:
            adopted = _with_server(adopted, given, _checked(entry), vault)
        except _LeftOut as why:
            adopted.left_out[given] = str(why)
    if not adopted.servers:
        causes = [f"{name}: {why}" for name, why in adopted.left_out.items()]
        raise UsageError(" ".join([f"{client.path}: It lists no server that can be guarded.", *causes]))
    return adopted


def _with_server(
    earlier: ImportedServers, given: str, entry: dict[str, Any], vault: Mapping[str, str]
) -> ImportedServers:
    words = [entry["command"], *map(str, entry.get("args", ()))] if "command" in entry else [entry["url"]]
    source = "env" if "command" in entry else "headers"
    settings, credentials = _split(entry, source)
    _refuse_unusable(words, entry.get("cwd", ""), credentials)
    adopted = deepcopy(earlier)
    name = _unused(_plain(given, "-")[:24].strip("-"), adopted.servers)
    secrets = {}
    for key in [key for key in entry.get(source, ()) if key in credentials]:
        is_given = not _VARIABLE.search(credentials[key]) and not credentials[key].startswith("$")
        others = {secret for secret, value in vault.items() if is_given and value != credentials[key]}
        secrets[key] = _unused(f"{name}.{_plain(key, '_')}"[:60], others | adopted.secrets.keys())
        adopted.secrets[secrets[key]] = f"{given}.{source}.{key}"
        if is_given:
            adopted.values[secrets[key]] = credentials[key]
    if "command" in entry:
        keys = {"command": words, "cwd": entry.get("cwd"), "env": settings, "secrets": secrets}
    else:
        keys = {"url": entry["url"], "headers": settings}
        _open_network(adopted, name, entry["url"], secrets)
    adopted.servers[name] = {key: value for key, value in (keys | {"pack": _pack(words)}).items() if value}
    try:
        load_spec(adopted.sections)
    except SpecError as error:
        raise _LeftOut(error.problems[0].message) from None
    return adopted


def _split(entry: dict[str, Any], source: str) -> tuple[dict[str, str], dict[str, str]]:
    """The plain settings under `source`, and the credentials under both `env` and `headers`."""
    values = {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in (entry.get("env", {}) | entry.get("headers", {}) | entry.get(source, {})).items()
        if value is not None and key.lower() not in _PROTOCOLS
    }
    credentials = {key: value for key, value in values.items() if not is_setting(key, value)}
    # A setting may repeat a credential, as a URL does its password.
    credentials |= {key: value for key, value in values.items() if holds_credential(value, credentials)}
    own = entry.get(source, {})
    return {key: value for key, value in values.items() if key in own and key not in credentials}, credentials


def _open_network(adopted: ImportedServers, name: str, address: str, secrets: dict[str, str]) -> None:
    if not (url := parse_url(address)):
        raise _LeftOut("Its `url` is not a URL.")
    # A credential goes to all of a host and port, so two servers there would get each other's.
    for other, server in adopted.servers.items():
        there = parse_url(server.get("url", ""))
        has_secrets = secrets or any(secret.startswith(f"{other}.") for secret in adopted.secrets)
        if there and has_secrets and (there.host, there.port_number) == (url.host, url.port_number):
            raise _LeftOut(f"It would share its host's headers with `{other}`. Give it a spec of its own.")
    place = {"hosts": [url.hostname], "ports": [url.port_number], "surfaces": ["mcp"]}
    for header, secret in secrets.items():
        # With no prefix, the vault holds the header's whole value, as the client's file does.
        keys = {"secret": secret, "header": header, "prefix": ""}
        adopted.network.setdefault("credentials", {})[secret] = deepcopy(place) | keys
    if url.hostname in ("localhost", "127.0.0.1", "::1"):
        adopted.network.setdefault("exceptions", {})[name] = place


def _pack(words: list[str]) -> str | None:
    for pack, pattern in _PACKS.items():
        if any(re.search(rf"(?:^|[/\\])(?:{pattern})(?:$|[@:=]|\.exe$|/dist/)", word) for word in words):
            return pack
    return None


def _checked(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise _LeftOut("It is not an object.")
    if entry.get("disabled") is True or entry.get("enabled") is False:
        raise _LeftOut("It is disabled.")
    if entry.get("type") == "sse":
        raise _LeftOut("It uses the old SSE transport, and the gateway speaks streamable HTTP.")
    if entry.get("envFile"):
        raise _LeftOut("It has an `envFile`. Add it by hand, with those variables under `secrets`.")
    entry = entry | {"url": entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl")}
    kept = {key: entry[key] for key in _FIELDS if entry.get(key)}
    for key, value in kept.items():
        if not isinstance(value, _FIELDS[key]):
            raise _LeftOut(f"Its `{key}` has the wrong type.")
    if any(type(word) not in (str, int, float) for word in kept.get("args", ())):
        raise _LeftOut("Its `args` are not all text.")
    if "command" not in kept and "url" not in kept:
        raise _LeftOut("It has no `command` or `url`.")
    return kept


def _refuse_unusable(words: list[str], cwd: str, credentials: dict[str, str]) -> None:
    line = " ".join([*words, cwd])
    if "mcp" in words and any(re.search(r"(?:^|[/\\])checkrein(?:\.exe)?$", word) for word in words):
        raise _LeftOut("It is the gateway itself.")
    if holds_credential(line, credentials):
        raise _LeftOut(
            "Its command or URL seems to hold a credential. Move that to `env` or `headers`, and try again."
        )
    if _VARIABLE.search(line):
        raise _LeftOut("It uses a `${...}` that only the client can fill in. Write it out, and try again.")


def _plain(name: str, filler: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9]+", filler, name).strip(filler)
    return plain if plain[:1].isalpha() else f"mcp{filler}{plain}"


def _unused(name: str, taken: Collection[str]) -> str:
    names = (name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2))
    return next(one for one in names if one not in taken)
