"""Reads who somebody is from the claims that the spec's `identity.claims` names."""

from collections.abc import Mapping
from typing import Any

from checkrein.core.errors import CheckreinError
from checkrein.spec.identity import Claims


class UnusableClaim(CheckreinError):
    """Its message names the claim, and not its value."""


def principal_of(claims: Mapping[str, Any], names: Claims) -> str:
    if names.principal == "email" and claims.get("email_verified", True) not in (True, "true"):
        raise UnusableClaim("The token's `email` is not verified.")
    return one_name(claims, names.principal)


def agents_of(claims: Mapping[str, Any], names: Claims) -> tuple[str, ...]:
    agents = all_names(claims, names.agents) if names.agents else ()
    if names.agents and not agents:
        raise UnusableClaim(f"The token's `{names.agents}` names no agent.")
    return agents


def one_name(claims: Mapping[str, Any], claim: str) -> str:
    if len(names := all_names(claims, claim)) != 1:
        raise UnusableClaim(f"The token's `{claim}` must hold one name.")
    return names[0]


def all_names(claims: Mapping[str, Any], claim: str) -> tuple[str, ...]:
    value = claims.get(claim, [])
    names = value if isinstance(value, list) else [value]
    if not all(
        isinstance(one, str) and one.strip() and one.isprintable() and len(one) <= 256 for one in names
    ):
        raise UnusableClaim(f"The token's `{claim}` must hold printable names of up to 256 characters.")
    return tuple(sorted(set(names)))
