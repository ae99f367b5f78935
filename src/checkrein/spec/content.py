"""What is done about injected instructions, personal data and secrets in text."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from checkrein.core.finding import Sensitivity
from checkrein.spec.secret_formats import FORMAT_KINDS
from checkrein.spec.section import Section, Text, Tighter

PII_KINDS = (
    *("email", "phone", "ssn", "card", "iban", "ip", "dob", "address", "person"),
    *("national_id", "tax_id", "health_id", "passport", "driving_licence", "number_plate", "bank_account"),
)
SECRET_KINDS = (
    *FORMAT_KINDS,
    "connection_string",
    "authorization",
    "cookie",
    "signed_link",
    "password",
    "vault",
)

Direction = Literal["prompt", "result", "source", "reply", "memory", "log"]
Treatment = Literal["allow", "tokenize", "facts", "mask", "drop", "block"]
ToolCategory = Literal["web", "shell", "filesystem", "git", "code", "data", "text", "utility"]
Cleaning = Literal["html", "markdown", "url", "filename", "shell"]


def _kind_name(kind: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{1,30}", kind):
        raise ValueError(
            f"`{kind}` cannot name a kind.",
            "Use 2 to 31 lower-case letters, digits and underscores, starting with a letter.",
        )
    return kind


def _linear_pattern(pattern: str) -> str:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        matches_nothing = re2.compile(pattern, options).search("")
    except re2.error:
        raise ValueError(
            "This pattern is invalid.",
            "Check its syntax. Patterns cannot use look-around or back-references.",
        ) from None
    if matches_nothing:
        raise ValueError("This pattern matches empty text.", "Make it match at least one character.")
    return pattern


Kind = Annotated[str, AfterValidator(_kind_name)]
Pattern = Annotated[Text, AfterValidator(_linear_pattern)]


class Injection(Section):
    """Prompt injection detection.

    Without `sensitivity`, a tool's `category` sets it. `model` is a hub name or a folder.
    """

    enabled: Annotated[bool, Tighter.HIGHER] = True
    action: Annotated[Literal["log", "warn", "redact", "block"], Tighter.HIGHER] = "warn"
    sensitivity: Annotated[Sensitivity | None, Tighter.HIGHER] = None
    refuse_prompts: Annotated[bool, Tighter.HIGHER] = False
    patterns: Annotated[list[Pattern], Tighter.MORE] = []
    allow_patterns: Annotated[list[Pattern], Tighter.FEWER] = []
    replacement: Annotated[Text, Tighter.NEITHER] = "[Withheld: this looked like an injected instruction.]"
    quarantine_seconds: Annotated[int | None, Field(ge=1, le=366 * 86400), Tighter.LOWER] = None
    model: Annotated[Text | None, Tighter.NEITHER] = None


class Handling(Section):
    """What to do with sensitive values. `kinds` wins over `action`."""

    action: Annotated[Treatment | None, Tighter.HIGHER] = None
    kinds: Annotated[dict[Text, Treatment], Tighter.NEITHER] = {}


class CustomKind(Section):
    """How to find a kind of your own: by RE2 patterns, by the names of fields, or both."""

    patterns: Annotated[list[Pattern], Tighter.MORE] = []
    fields: Annotated[list[Text], Tighter.MORE] = []


class Sensitive(Handling):
    """What `directions` says wins over the rest. `custom` adds kinds, or more ways to find a built-in one."""

    directions: Annotated[dict[Direction, Handling], Tighter.NEITHER] = {}
    custom: Annotated[dict[Kind, CustomKind], Tighter.MORE] = {}

    @property
    def known_kinds(self) -> tuple[str, ...]:
        return (*(PII_KINDS if isinstance(self, Pii) else SECRET_KINDS), *self.custom)

    def treatment(self, direction: Direction, kind: str, *, hide_all: bool = False) -> Treatment:
        # Source code is a result too, and what is said of a kind in all results wins.
        names: tuple[Direction, ...] = ("result", "source") if direction == "source" else (direction,)
        parts = [self.directions[name] for name in names if name in self.directions]
        stated = next(
            filter(None, [*(one.kinds.get(kind) for one in parts), *(one.action for one in parts)]), None
        )
        chosen = stated or self.kinds.get(kind) or self.action or "allow"
        if chosen == "allow" and (hide_all or (direction == "log" and not stated)):
            return "tokenize" if isinstance(self, Pii) else "mask"
        return chosen


class Pii(Sensitive):
    """Personal data. `names_model` is the hub name or folder of a model that finds people's names."""

    action: Annotated[Treatment, Tighter.HIGHER] = "allow"
    names_model: Annotated[Text | None, Tighter.NEITHER] = None


class Secrets(Sensitive):
    action: Annotated[Treatment, Tighter.HIGHER] = "mask"


class Access(Section):
    """Globs of the models and tenants that may see something. Unset is all."""

    models: Annotated[list[Text] | None, Tighter.FEWER] = None
    tenants: Annotated[list[Text] | None, Tighter.FEWER] = None


class Content(Section):
    """Checks on text.

    The keys of `access` are `pii`, `secret`, kinds and data classes. `remember_mcp` has globs of `server__tool`.
    """

    injection: Injection = Injection()
    pii: Pii = Pii()
    secrets: Secrets = Secrets()
    wrap: Annotated[Literal["none", "prefix", "fence", "xml"], Tighter.NEITHER] = "xml"
    normalise: Annotated[bool, Tighter.HIGHER] = False
    clean_prompts: Annotated[Literal["html", "markdown"] | None, Tighter.NEITHER] = None
    restore_in_reply: Annotated[bool, Tighter.LOWER] = False
    max_result_bytes: Annotated[int, Field(ge=1024, le=256 * 2**20), Tighter.LOWER] = 16 * 2**20
    access: Annotated[dict[Text, Access], Tighter.MORE] = {}
    remember_mcp: Annotated[list[Text], Tighter.FEWER] = []

    @property
    def restricted_kinds(self) -> dict[str, str]:
        """The keys of `access` that name a kind, each with its category."""
        sections = {"pii": self.pii, "secret": self.secrets}
        return {kind: name for kind in self.access for name in sections if kind in sections[name].known_kinds}

    def restricts(self, category: str) -> bool:
        """Whether `access` limits who may see this category, or a kind of it."""
        return category in self.access or category in self.restricted_kinds.values()
