"""Settings for stored data: how long and how much the store keeps, and what workflows may put there."""

from typing import Annotated, Literal

from pydantic import Field

from checkrein.spec.section import Section, Text, Tighter

DAY = 86400
_Bytes = Field(ge=0, le=2**60)


class Retention(Section):
    """Without a value, a record is kept for good and a quota does not apply."""

    idle_run_seconds: Annotated[int, Field(ge=1, le=366 * DAY), Tighter.LOWER] = 7 * DAY
    keep_content: Annotated[bool, Tighter.LOWER] = False
    keep_entries: Annotated[int | None, Field(ge=1, le=10**9), Tighter.LOWER] = None
    ended_run_seconds: Annotated[int, Field(ge=1, le=3660 * DAY), Tighter.LOWER] = 30 * DAY
    label_days: Annotated[int | None, Field(ge=30, le=36_600), Tighter.HIGHER] = None
    audit_days: Annotated[int | None, Field(ge=1, le=36_600), Tighter.HIGHER] = None
    prune_every_seconds: Annotated[int, Field(ge=1, le=7 * DAY), Tighter.LOWER] = 3600
    quota_bytes: Annotated[int | None, _Bytes, Tighter.LOWER] = None
    tenant_quota_bytes: Annotated[dict[Text, Annotated[int, _Bytes]], Tighter.NEITHER] = {}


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
