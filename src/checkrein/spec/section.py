"""What every part of a spec is made of.

A setting's type states its bounds, and its `Tighter` marker says which way is stricter.
"""

from enum import Enum, auto
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


class Tighter(Enum):
    """The direction in which a setting lets less through."""

    HIGHER = auto()  # a larger number, true, or a later choice of a Literal
    LOWER = auto()
    MORE = auto()  # more items
    FEWER = auto()
    NEITHER = auto()  # values have no order, so any change may loosen


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("The text is empty.", "Fill it in or remove it.")
    return text


Text = Annotated[str, AfterValidator(_not_blank)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)
