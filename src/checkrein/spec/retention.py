"""How long the store keeps what, and how much."""

from typing import Annotated

from pydantic import Field

from checkrein.spec.section import Section, Tighter


class Retention(Section):
    idle_run_seconds: Annotated[int, Field(ge=1, le=366 * 86400), Tighter.LOWER] = 7 * 86400
