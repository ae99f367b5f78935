"""How workflows validate and keep their data."""

from typing import Annotated, Literal

from pydantic import Field

from checkrein.spec.retention import DAY
from checkrein.spec.section import Section, Tighter

Validation = Literal["off", "subset", "strict"]


class Workflows(Section):
    """A step's own `validation` beats this one."""

    validation: Annotated[Validation, Tighter.HIGHER] = "strict"
    max_payload_bytes: Annotated[int, Field(ge=1, le=2**26), Tighter.LOWER] = 2**20
    max_shown_entries: Annotated[int, Field(ge=1, le=100_000), Tighter.LOWER] = 200
    max_shown_chars: Annotated[int, Field(ge=1, le=2**20), Tighter.LOWER] = 2000
    purge_on_end: Annotated[bool, Tighter.HIGHER] = False
    keep_seconds: Annotated[int, Field(ge=1, le=3660 * DAY), Tighter.LOWER] = 30 * DAY
    poll_seconds: Annotated[float, Field(ge=0.01, le=60), Tighter.NEITHER] = 1.0
