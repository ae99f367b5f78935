"""The settings that one run can tighten."""

from typing import Annotated

from pydantic import AfterValidator

from checkrein.spec.section import Text
from checkrein.spec.spelling import suggest

# These are read afresh for each run. The rest are built into what all of a guard's runs share.
PER_RUN = (
    *(f"flow.{key}" for key in ("tracing", "intent", "trifecta", "publishing", "secrets", "named_records")),
    *(f"approvals.{key}" for key in ("from_risk", "effects", "data_classes")),
    *(f"content.{section}.action" for section in ("injection", "pii", "secrets")),
    *(f"answers.{key}" for key in ("require", "on_violation", "verifier_seconds")),
    *(f"chat.{key}" for key in ("max_steps", "max_calls", "max_output_tokens")),
    "reader.seconds",
    *(f"budgets.*.{key}" for key in ("calls", "money", "tokens", "seconds")),
    *(f"limits.*.{key}" for key in ("calls", "amount")),
    *(f"tools.*.{key}" for key in ("timeout", "approval")),
    *(f"agents.*.{key}" for key in ("tools", "always_ask")),
)
# The sections whose entries have names.
NAMED = frozenset(name.partition(".")[0] for name in PER_RUN if "*" in name)


def option_path(name: str) -> tuple[str, ...]:
    """An entry's name may hold dots."""
    section, _, rest = name.partition(".")
    entry, _, key = rest.rpartition(".")
    return (section, entry, key) if entry else (section, key)


def general(name: str) -> str:
    """The entry of PER_RUN that `name` would be a case of."""
    section, *entry, key = option_path(name)
    return ".".join((section, *["*"] * len(entry), key)) if section in NAMED else name


def _per_run(name: str) -> str:
    if general(name) not in PER_RUN:
        raise ValueError(f"`{name}` cannot be set for one run.", suggest(name, PER_RUN))
    return name


Overridable = Annotated[Text, AfterValidator(_per_run)]
