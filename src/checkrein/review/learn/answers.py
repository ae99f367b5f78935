"""Saved answers: a YAML mapping from each question's id to `yes` or `no`."""

from pathlib import Path

from checkrein.core.errors import Problem, SpecError
from checkrein.parse.text import visible
from checkrein.review.draft import dump_yaml
from checkrein.review.learn.proposal import Proposal
from checkrein.spec.reader import read_file

WORDS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


def read_answers(path: Path) -> dict[str, bool]:
    """A file that does not exist yet, or holds only comments, has none."""
    lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines() if path.exists() else []
    if all(line.lstrip()[:1] in (b"", b"#") for line in lines):
        return {}
    problems: list[Problem] = []
    root = read_file(str(path), problems)
    words = {id: str(node.value).lower() for id, node in root.children().items()}
    problems += [
        root.problem((id,), "This is not an answer.", "Write `yes` or `no`.")
        for id, word in words.items()
        if word not in WORDS
    ]
    if problems:
        raise SpecError(problems)
    return {id: WORDS[word] for id, word in words.items()}


def save_answer(path: Path, proposal: Proposal, yes: bool) -> None:
    with path.open("a", encoding="utf-8") as stream:
        stream.write(f"\n# {visible(proposal.question)}\n{dump_yaml({proposal.id: 'yes' if yes else 'no'})}")
