"""What can be said of a value in place of it."""

import ipaddress
import re

_CARD_BRANDS = {
    "visa": "4",
    "mastercard": "5[1-5]|2[2-7]",
    "amex": "3[47]",
    "discover": "6011|65",
    "jcb": "35",
}


def facts_about(kind: str, value: str) -> str:
    """Such as `[card: present, valid, visa]`. Validity is stated only where the value can be checked."""
    valid, variety = _examine(kind, value)
    said = ["present", {True: "valid", False: "invalid", None: ""}[valid], variety]
    return f"[{kind}: {', '.join(filter(None, said))}]"


def _examine(kind: str, value: str) -> tuple[bool | None, str]:
    from stdnum import iban, luhn
    from stdnum.us import ssn

    compact = re.sub(r"[ -]", "", value)
    if kind == "card":
        brand = next((name for name, start in _CARD_BRANDS.items() if re.match(start, compact)), "")
        return bool(luhn.is_valid(compact)), brand
    if kind == "iban":
        valid = bool(iban.is_valid(compact))
        return valid, compact[:2].upper() if valid else ""
    if kind == "ssn":
        return bool(ssn.is_valid(compact)), ""
    if kind == "ip":
        try:
            return True, f"IPv{ipaddress.ip_address(value).version}"
        except ValueError:
            return False, ""
    return None, ""
