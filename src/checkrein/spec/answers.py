"""What a final answer must rest on, and what it may not repeat."""

from typing import Annotated, Literal

from pydantic import Field

from checkrein.spec.section import Section, Text, Tighter

ClaimKind = Literal["numbers", "quotations", "links", "identifiers"]


class NoEcho(Section):
    """What an answer may not repeat."""

    data_classes: Annotated[list[Text], Tighter.MORE] = []
    secret_fields: Annotated[bool, Tighter.HIGHER] = False
    system_prompt: Annotated[bool, Tighter.HIGHER] = False


class Answers(Section):
    """Checks on final answers. `supported` lists what must stand in the evidence or in the user's words."""

    require: Annotated[Literal["nothing", "evidence", "citations"], Tighter.HIGHER] = "nothing"
    supported: Annotated[list[ClaimKind], Tighter.MORE] = []
    no_echo: NoEcho = NoEcho()
    on_violation: Annotated[Literal["annotate", "abstain", "fail"], Tighter.HIGHER] = "abstain"
    abstention: Annotated[Text, Tighter.NEITHER] = "I cannot give an answer that passes the required checks."
    verifier_seconds: Annotated[float, Field(ge=0.001, le=600, allow_inf_nan=False), Tighter.LOWER] = 10.0
