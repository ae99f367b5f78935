"""Findings about the store, its audit chain and its vault."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from checkrein.core.errors import StoreError
from checkrein.runtime.findings.finding import DoctorFinding, Severity
from checkrein.runtime.guard import Guard
from checkrein.runtime.mcp.drift import Drift, current_drift
from checkrein.spec.models import Settings
from checkrein.spec.nodes import KeyPath
from checkrein.store import BrokenChain
from checkrein.store.backend import no_store

RECENT_RECORDS = 1000


class State(NamedTuple):
    """What the doctor found in the store. `models` are those that recent calls may have needed a price for."""

    findings: list[DoctorFinding]
    models: list[str]


def read_state(guard: Guard, *, chain: bool) -> State:
    store, settings = guard.store, guard.spec.settings
    findings, models = list[DoctorFinding](), list[str]()
    try:
        try:
            # The log is read before the vault, because reading the log never creates a store.
            recent = store.audit.records(limit=RECENT_RECORDS)
            models = sorted({one["model"] for one in recent if _may_lack_a_price(one)})
            if chain:
                store.audit.verify()
        except BrokenChain as error:
            findings.append(broken_chain(error))
        findings += _missing_secrets(settings, guard.secrets.names())
        findings += map(_drifted, current_drift(guard))
    except StoreError as error:
        if error.args == no_store(store.backend).args:
            message = f"There is no store at {store.backend} yet."
            fix = "The first guarded call creates it. If the agent has run, name its state with --state."
            findings += [
                DoctorFinding("no_store", "note", "store", message, fix),
                *_missing_secrets(settings, ()),
            ]
        else:
            fix = "Calls are denied until it works. The chain and the secrets could not be checked."
            findings.append(DoctorFinding("store_unusable", "error", "store", str(error), fix))
    return State(findings, models)


def _may_lack_a_price(record: dict[str, Any]) -> bool:
    return isinstance(record.get("model"), str) and "price" not in record


def _drifted(drift: Drift) -> DoctorFinding:
    severity: Severity = "note" if drift.kind == "new" else "warning"
    return DoctorFinding("server_drift", severity, drift.tool or drift.server, drift.message, drift.next_step)


def broken_chain(error: BrokenChain) -> DoctorFinding:
    fix = "Back the store up as evidence, and compare it with your last checkpoint."
    return DoctorFinding("broken_chain", "error", "audit", str(error), fix)


def _missing_secrets(settings: Settings, held: Collection[str]) -> Iterator[DoctorFinding]:
    for path, name in _named_secrets(settings):
        if name not in held:
            message = f"The vault has no secret `{name}`, which `{'.'.join(map(str, path))}` names."
            yield DoctorFinding(
                "missing_secret", "error", name, message, f"Run `checkrein secrets set {name}`.", path
            )


def _named_secrets(settings: Settings) -> Iterator[tuple[KeyPath, str]]:
    for name, credential in settings.network.credentials.items():
        yield ("network", "credentials", name, "secret"), credential.secret
    for name, server in settings.mcp.servers.items():
        for variable, secret in server.secrets.items():
            yield ("mcp", "servers", name, "secrets", variable), secret
        if server.oauth.client_secret:
            yield ("mcp", "servers", name, "oauth", "client_secret"), server.oauth.client_secret
    if webhook := settings.approvals.webhook:
        yield ("approvals", "webhook", "secret"), webhook.secret
    if (sign_in := settings.console.sign_in) and sign_in.client_secret:
        yield ("console", "sign_in", "client_secret"), sign_in.client_secret
    for name, channel in settings.approvals.notify.items():
        if channel.secret:
            yield ("approvals", "notify", name, "secret"), channel.secret
