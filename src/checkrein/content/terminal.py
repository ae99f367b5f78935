"""A terminal's colour and cursor codes, as they are and as logs and source code escape them."""

import re

_SEQUENCE = r"(?:\[[0-9;:?]{0,40}[A-HJKSTfhlmsu]|\(B)"
COLOUR_CODE = re.compile(rf"\x1b{_SEQUENCE}|\\(?:u001[bB]|x1[bB]|033|e){_SEQUENCE}")


def colour_codes(text: str) -> list[re.Match[str]]:
    return list(COLOUR_CODE.finditer(text)) if "\x1b" in text or "\\" in text else []
