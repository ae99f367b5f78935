"""Saved answers: a YAML mapping from each question's id to `yes` or `no`."""

from codecs import BOM_UTF8
from pathlib import Path

from checkrein.confine.descriptors import replace_path
from checkrein.core.errors import Problem, SpecError
from checkrein.parse.text import visible
from checkrein.review.draft import dump_yaml
from checkrein.review.learn.proposal import Proposal
from checkrein.review.yaml_edit import rewritten, values_of
from checkrein.spec.reader import read_bytes

WORDS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


def read_answers(path: Path) -> dict[str, bool]:
    """A file that does not exist yet, or holds only comments, has none."""
    if _is_blank(data := _bytes_of(path)):
        return {}
    problems: list[Problem] = []
    root = read_bytes(str(path), data, problems)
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
    """With its question as a comment."""
    answer, note = {proposal.id: "yes" if yes else "no"}, visible(" ".join(proposal.question.split()))
    text = (data := _bytes_of(path)).decode(errors="replace")
    if _is_blank(data):
        text += "\n" * bool(text) + f"# {note}\n{dump_yaml(answer)}"
    else:
        text = rewritten(text, values_of(text, str(path)) | answer, note, str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_path(path, text.encode())


def _bytes_of(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _is_blank(data: bytes) -> bool:
    return all(line.lstrip()[:1] in (b"", b"#") for line in data.removeprefix(BOM_UTF8).splitlines())
