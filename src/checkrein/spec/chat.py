"""The bounds of the model and tool loop."""

from typing import Annotated

from pydantic import Field

from checkrein.spec.section import Section, Tighter


class Chat(Section):
    max_steps: Annotated[int, Field(ge=1, le=1000), Tighter.LOWER] = 25
    max_calls: Annotated[int, Field(ge=1, le=1000), Tighter.LOWER] = 64
    max_output_tokens: Annotated[int, Field(ge=1, le=1_000_000), Tighter.LOWER] = 4096
    spill_chars: Annotated[int, Field(ge=1000, le=100_000_000), Tighter.NEITHER] = 40_000
    keep_results: Annotated[int, Field(ge=1, le=1_000_000), Tighter.NEITHER] = 20
