"""What start-up does with the doctor's findings, and which of them the operator accepts."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator

from checkrein.spec.section import Section, Text, Tighter
from checkrein.spec.spelling import suggest

# A choice that the operator may have made on purpose. The other findings are faults, and need a repair.
Choice = Literal[
    "unpinned_tools",
    "unpinned_server",
    "wildcard_grant",
    "trifecta",
    "no_targets",
    "users_unstated",
    "public_privileged",
    "unattended_approval",
    "unattended_destination",
    "unknown_provider",
    "unpriced_model",
    "file_permissions",
    "sandbox_unavailable",
    "unsandboxed_server",
    "observe_mode",
    "weakened",
    "shadowed",
]
CHOICES: tuple[str, ...] = get_args(Choice)


def _choice(code: str) -> str:
    if code not in CHOICES:
        raise ValueError(f"`{code}` is not a finding that can be acknowledged.", suggest(code, CHOICES))
    return code


Code = Annotated[str, AfterValidator(_choice)]


class Doctor(Section):
    """Start-up checks. `acknowledged` maps a finding's code, then its subject, to why it is accepted."""

    startup: Annotated[Literal["off", "warn", "fail"], Tighter.HIGHER] = "warn"
    from_severity: Annotated[Literal["note", "warning", "error"], Tighter.LOWER] = "warning"
    acknowledged: Annotated[dict[Code, dict[Text, Text]], Tighter.FEWER] = {}
    models: Annotated[list[Text], Tighter.MORE] = []
