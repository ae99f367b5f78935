"""The objections to an answer. They name kinds and positions, and never quote it."""

from collections.abc import Iterator
from itertools import islice

from checkrein.content.placeholders import PLACEHOLDER, Placeholders
from checkrein.content.rewriting import rewrite
from checkrein.core.decision import Reason
from checkrein.flow.secrets import Secrets
from checkrein.model.answers.claims import blanked, claims_in
from checkrein.model.answers.evidence import WELL_FORMED, Evidence, cited_in
from checkrein.spec.load import Spec

ECHO = "answer.echo"
_MOST_POSITIONS = 20


def unfounded(spec: Spec, answer: str, evidence: Evidence, citations: tuple[int, ...]) -> Iterator[Reason]:
    """Object where the answer lacks the evidence or the citations that the spec requires."""
    require, location = spec.settings.answers.require, spec.locate("answers", "require")
    if require != "nothing" and not evidence.marks:
        yield Reason.deny(
            "answer.no_evidence",
            "The run has recorded no evidence.",
            suggestion="Call a tool first, or give the run `context`.",
            location=location,
        )
    elif require == "citations" and not citations:
        yield Reason.deny(
            "answer.no_citation",
            "The answer cites no recorded evidence.",
            suggestion="Copy the mark of each source that it rests on.",
            location=location,
        )
    if require != "nothing" and (
        unknown := [span for mark, span in cited_in(answer) if mark not in evidence.by_mark]
    ):
        yield Reason.deny(
            "answer.unknown_citation",
            f"Citations that match no recorded evidence: {_positions(unknown)}.",
            suggestion="Cite only the marks that stand before this run's sources.",
            location=location,
        )


def unsupported(
    spec: Spec, answer: str, evidence: Evidence, citations: tuple[int, ...], placeholders: Placeholders
) -> Iterator[Reason]:
    """Object to each kind of claim that neither the evidence nor the user's words hold."""
    settings, known = spec.settings.answers, placeholders.by_name
    if not settings.supported:
        return
    text = blanked(answer, [found.span() for found in WELL_FORMED.finditer(answer)])
    real = rewrite(
        text, PLACEHOLDER.finditer(text), lambda name: str(known[name].value) if name in known else name
    )
    cited = set(citations) if settings.require == "citations" else None
    spans: dict[str, list[tuple[int, int]]] = {}
    for claim in claims_in(real.text if real else text):
        if claim.kind in settings.supported and not evidence.supports(claim, cited):
            span = real.source(claim.start, claim.end) if real else (claim.start, claim.end)
            spans.setdefault(claim.kind, []).append(span)
    for kind, found in spans.items():
        yield Reason.deny(
            f"answer.unsupported_{kind}",
            f"{kind.capitalize()} that no evidence supports: {_positions(found)}.",
            suggestion="Leave them out, or fetch and cite a source that holds them.",
            location=spec.locate("answers", "supported"),
        )


def echoes(spec: Spec, readings: set[str], evidence: Evidence, secrets: Secrets) -> Iterator[Reason]:
    """`readings` has the answer as it was written, and as the user would see it."""
    for setting, what, found_in in (
        ("data_classes", "data of a restricted class", evidence.restricted.found_in),
        ("secret_fields", "a secret field", secrets.found_in),
        ("system_prompt", "the system prompt", evidence.prompts.found_in),
    ):
        if getattr(spec.settings.answers.no_echo, setting) and any(map(found_in, readings)):
            yield Reason.deny(
                ECHO,
                f"The answer repeats {what}.",
                suggestion="Answer without it.",
                location=spec.locate("answers", "no_echo", setting),
            )


def _positions(spans: list[tuple[int, int]]) -> str:
    distinct = dict.fromkeys(spans)
    listed = ", ".join(f"{start} to {end}" for start, end in islice(distinct, _MOST_POSITIONS))
    more = len(distinct) - _MOST_POSITIONS
    return f"characters {listed}" + (f" and {more} more" if more > 0 else "")
