"""How long hooks and judges may take."""

from typing import Annotated

from pydantic import Field

from checkrein.spec.section import Section, Tighter

LONGEST_SECONDS = 600


class Hooks(Section):
    """For a hook without its own `timeout`, and a judge without its own `deadline`."""

    timeout_seconds: Annotated[float, Field(ge=0.001, le=LONGEST_SECONDS), Tighter.LOWER] = 5
    judge_deadline_seconds: Annotated[float, Field(ge=0.001, le=LONGEST_SECONDS), Tighter.LOWER] = 30
