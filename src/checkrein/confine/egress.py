"""What a guarded client needs from its run, and the rules for the headers that it sends."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from checkrein.confine.connect import Resolver
from checkrein.confine.urls import UrlRules
from checkrein.core.decision import Reason
from checkrein.core.mode import Mode
from checkrein.parse.http_request import RequestContent, header_name
from checkrein.parse.url import Url
from checkrein.spec.network import Credential, Surface

BINDING_HEADER = "Checkrein-Binding"
_CREDENTIAL_HEADERS = ("authorization", "cookie", "api-key", "apikey", "token", "secret")


@dataclass(frozen=True)
class Egress:
    """Made by the runtime. `admit`, `refuse`, `secret` and `binding` may block."""

    rules: UrlRules
    resolver: Resolver
    surface: str
    hosts: Callable[[], Sequence[str] | None]  # the `egress` list of the running tool
    # Adds the policy's say, records, and raises Denied.
    admit: Callable[[str, str, Sequence[Reason], RequestContent], None]
    refuse: Callable[[str, str, Reason], Exception]  # records a later refusal, and returns the error
    secret: Callable[[str], str]
    binding: Callable[[str, str], str]
    mode: Mode
    credential: Credential | None = None  # sent whatever the host, so only for a single request
    own_authorization: bool = False  # a request's Authorization header is Checkrein's, and no caller's

    @property
    def limits(self) -> Surface:
        return self.rules.surface(self.surface)

    @property
    def adds_headers(self) -> bool:
        """If so, a request may need the store again after it has been recorded."""
        return bool(self.credential or self.rules.adds_headers)

    def stop(self, method: str, href: str, reason: Reason) -> None:
        """Record a refusal and, unless only observing, raise it."""
        self.mode.stop(self.refuse(method, href, reason))


def refused_headers(egress: Egress, names: Iterable[str]) -> list[Reason]:
    limits, rules = egress.limits, egress.rules
    sent = {header_name(name) for name in names}
    reasons = []
    if not sent.isdisjoint(map(header_name, (BINDING_HEADER, *limits.refuse_headers))):
        message = "The request sets a header that callers may not set."
        key = ("surfaces", egress.surface, "refuse_headers")
        reasons.append(rules.deny("header", message, "Leave the header out.", *key))
    if limits.refuse_credentials:
        vaults = {header_name(credential.header) for _, credential in rules.credentials}
        if any(name in vaults or name.endswith(_CREDENTIAL_HEADERS) for name in sent):
            suggestion = "Keep the secret in the vault, and name it under `network.credentials`."
            key = ("surfaces", egress.surface, "refuse_credentials")
            reasons.append(
                rules.deny("credentials", "The request brings its own credentials.", suggestion, *key)
            )
    return reasons


def added_headers(egress: Egress, method: str, url: Url) -> dict[str, str]:
    """The vault's credentials for this host and the run's binding, by lower-case name."""
    rules = egress.rules
    added: dict[str, str] = {}
    for hosts, credential in rules.credentials:
        if url.hostname in hosts and _applies(credential, egress.surface, url.port_number):
            added |= _credential_header(egress, method, url, credential)
    if egress.credential:
        added |= _credential_header(egress, method, url, egress.credential)
    if url.hostname in rules.bound_hosts:
        added[BINDING_HEADER.lower()] = egress.binding(method, url.href)
    return added


def _applies(credential: Credential, surface: str, port: int) -> bool:
    return (credential.surfaces is None or surface in credential.surfaces) and (
        credential.ports is None or port in credential.ports
    )


def _credential_header(egress: Egress, method: str, url: Url, credential: Credential) -> dict[str, str]:
    if not url.encrypted and not egress.rules.excepted(url.hostname, url.port_number, egress.surface):
        message = "This host's credentials are not sent unencrypted."
        egress.stop(method, url.href, egress.rules.deny("cleartext", message, "Use HTTPS.", "credentials"))
        return {}
    name = credential.header.lower()
    usual_prefix = "Bearer " if name == "authorization" else ""
    prefix = usual_prefix if credential.prefix is None else credential.prefix
    value = f"{prefix}{egress.secret(credential.secret).strip()}"
    # The HTTP library would quote an illegal value in its error.
    if not (value.isascii() and value.isprintable() and value == value.strip()):
        message = f"The secret `{credential.secret}` cannot be sent in a header."
        suggestion = "Store it as one line of ASCII."
        egress.stop(method, url.href, egress.rules.deny("secret", message, suggestion, "credentials"))
        return {}
    return {name: value}
