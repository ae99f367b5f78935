"""Settings for hooks, judges and plugins. None can be fail-open: whatever a plugin fails on is refused."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError

from checkrein.core.finding import Category
from checkrein.spec.nodes import Fault, KeyPath
from checkrein.spec.section import Section, Text, Tighter

LONGEST_SECONDS = 600


class Hooks(Section):
    """For a hook without its own `timeout`, and a judge without its own `deadline`."""

    timeout_seconds: Annotated[float, Field(ge=0.001, le=LONGEST_SECONDS), Tighter.LOWER] = 5
    judge_deadline_seconds: Annotated[float, Field(ge=0.001, le=LONGEST_SECONDS), Tighter.LOWER] = 30


Kind = Literal["detector", "judge", "evaluator", "approver", "sandbox"]
Seconds = Annotated[float, Field(ge=0.001, le=LONGEST_SECONDS)]


def _fit_for_a_mask(name: str) -> str:
    if not re.fullmatch("[a-z][a-z0-9_]{1,30}", name):
        raise ValueError(
            "A detector's name appears in masks, and this one cannot.",
            "Use 2 to 31 lower-case letters, digits and `_`, starting with a letter.",
        )
    return name


DetectorName = Annotated[str, AfterValidator(_fit_for_a_mask)]


class Plugin(Section):
    """One plugin's settings. `options` are the keyword arguments of the plugin's factory."""

    options: Annotated[dict[Text, Any], Tighter.NEITHER] = {}


class DetectorPlugin(Plugin):
    category: Annotated[Category, Tighter.NEITHER]
    seconds: Annotated[Seconds, Tighter.LOWER] = 5


class EvaluatorPlugin(Plugin):
    """A plugin that checks tool calls. `tools` are names or globs. Unset is all."""

    tools: Annotated[Annotated[list[Text], Field(min_length=1)] | None, Tighter.NEITHER] = None
    seconds: Annotated[Seconds, Tighter.LOWER] = 1


class JudgePlugin(EvaluatorPlugin):
    point: Annotated[
        Literal["pre_prompt", "post_output", "pre_tool", "pre_mcp", "post_tool"], Tighter.NEITHER
    ] = "pre_tool"
    action: Annotated[Literal["ask", "deny"], Tighter.HIGHER] = "deny"
    seconds: Annotated[Seconds, Tighter.LOWER] = 30


class ChosenPlugin(Plugin):
    """A guard has at most one approver and one sandbox."""

    use: Annotated[Text, Tighter.NEITHER]


class SandboxPlugin(ChosenPlugin):
    seconds: Annotated[Seconds, Tighter.LOWER] = 5


class Plugins(Section):
    """With `allow`, only a plugin that it lists, as `name` or `package:name`, may be named."""

    allow: Annotated[list[Text] | None, Tighter.FEWER] = None
    detectors: Annotated[dict[DetectorName, DetectorPlugin], Tighter.MORE] = {}
    judges: Annotated[dict[Text, JudgePlugin], Tighter.MORE] = {}
    evaluators: Annotated[dict[Text, EvaluatorPlugin], Tighter.MORE] = {}
    approver: Annotated[ChosenPlugin | None, Tighter.NEITHER] = None
    sandbox: Annotated[SandboxPlugin | None, Tighter.NEITHER] = None

    def named(self) -> Iterator[tuple[Kind, str, Plugin, KeyPath]]:
        """Each plugin's kind, name and entry, and where the entry is."""
        yield from (("detector", n, e, ("plugins", "detectors", n)) for n, e in self.detectors.items())
        yield from (("judge", n, e, ("plugins", "judges", n)) for n, e in self.judges.items())
        yield from (("evaluator", n, e, ("plugins", "evaluators", n)) for n, e in self.evaluators.items())
        if self.approver:
            yield "approver", self.approver.use, self.approver, ("plugins", "approver", "use")
        if self.sandbox:
            yield "sandbox", self.sandbox.use, self.sandbox, ("plugins", "sandbox", "use")


def allows(allow: list[str] | None, name: str, package: str | None = None) -> bool:
    """Without a `package`, whether the plugin of some package is allowed under this name."""
    return allow is None or any(
        listed == name and (not owner or package is None or _normal(owner) == _normal(package))
        for owner, _, listed in (item.rpartition(":") for item in allow)
    )


def unlisted_plugins(written: object) -> Iterator[Fault]:
    try:
        plugins = Plugins.model_validate(written)
    except ValidationError:  # reported as a fault of shape
        return
    for kind, name, _, path in plugins.named():
        if not allows(plugins.allow, name):
            yield Fault(path, f"`plugins.allow` does not list the {kind} `{name}`.", "List it, or remove it.")


def _normal(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()
