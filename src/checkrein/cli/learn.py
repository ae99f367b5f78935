"""`checkrein learn`: from a log to a spec, by answering questions."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkrein.cli import options
from checkrein.cli.output import OBJECTED, complain, count, say, say_json
from checkrein.core.errors import UsageError

if TYPE_CHECKING:
    from checkrein.review.conversations import Conversation
    from checkrein.review.learn.learner import Learner
    from checkrein.review.learn.proposal import Changes, Proposal


def learn(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Logs, as `replay` reads them. Default: the stored runs."),
    ] = None,
    answers: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Take answers from this file, and add new ones to it.")
    ] = None,
    tools: Annotated[
        str | None,
        typer.Option(metavar="FILE|MODULE:AGENT", help="The tools' definitions, if the log lacks them."),
    ] = None,
    principal: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="The field that holds each conversation's user, such as `metadata.customer`."
        ),
    ] = None,
    agent: options.Agent = None,
    spec: options.Spec = None,
    state: options.State = None,
    as_json: options.Json = False,
) -> None:
    """Find where each stopped value came from, ask whether to trust that, and change the spec."""
    from checkrein.review.learn.answers import read_answers, save_answer
    from checkrein.review.learn.learner import Learner

    path = spec or Path("checkrein.yaml")
    given = [*(files or ()), path, *filter(None, [answers])]
    if len({one.resolve() for one in given}) < len(given):
        raise UsageError("Each log, the spec and the answers must be a file of its own.")
    saved = read_answers(answers) if answers else {}
    conversations = _logs(files, principal) if files else _stored(state, agent)
    learner = Learner(path, conversations, definitions=_definitions(tools), agent=agent)
    before, questions = learner.tally(), list[dict[str, Any]]()
    can_ask = not as_json and (answers is None or sys.stdin.isatty())
    tell: Callable[..., None] = (lambda *_, **__: None) if as_json else say
    learner.save()
    for proposal in learner.proposals():
        _say_question(proposal, len(questions) + 1, tell)
        answer = None if learner.blocked_by else saved.get(proposal.id)
        if answer is None and can_ask and not learner.blocked_by:
            answer, can_ask = _ask()
            if answers and answer is not None:
                save_answer(answers, proposal, answer)
        else:
            tell(f"   {'Open' if answer is None else 'Yes' if answer else 'No'}.")
        if answer is not None:
            learner.answer(proposal, answer)
            learner.save()
        questions.append(_as_json(proposal, answer))
    report = {
        "spec": str(path),
        "questions": questions,
        "before": before,
        "after": learner.tally(),
        "left": learner.causes(),
        "notes": learner.notes(),
    }
    if as_json:
        say_json(report)
    else:
        _say_report(learner, report)
    if any(one["answer"] is None for one in questions):
        raise typer.Exit(OBJECTED)


def _logs(files: list[Path], principal: str | None) -> "list[Conversation]":
    from checkrein.review.conversations import read_conversations

    return [conversation for file in files for conversation in read_conversations(file, principal=principal)]


def _stored(state: str | None, agent: str | None) -> "list[Conversation]":
    from checkrein.review.learn.stored import stored_conversations

    with options.open_store(state) as store:
        conversations, left_out = stored_conversations(store, agent)
    if left_out:
        complain(f"{count(left_out, 'run')} left out for lack of content.")
    return conversations


def _definitions(source: str | None) -> list[Any]:
    from checkrein.cli.agent_tools import definitions_of, names_an_agent
    from checkrein.review.draft import read_definitions

    if source is None:
        return []
    is_agent = names_an_agent(source) and not Path(source).exists()
    return definitions_of(source) if is_agent else read_definitions(Path(source))


def _ask() -> tuple[bool | None, bool]:
    """The answer, and whether to go on asking. There is no default, since either answer may trust something."""
    from checkrein.review.learn.answers import WORDS

    while True:
        typer.echo("   [y]es, [n]o, [s]kip or [q]uit: ", nl=False)
        line = sys.stdin.readline()
        word = line.strip().lower() if line else "q"
        if not (line and sys.stdin.isatty()):
            say(word)
        if word in WORDS or word in ("s", "skip", "q", "quit"):
            return WORDS.get(word), not word.startswith("q")


def _say_question(proposal: "Proposal", number: int, tell: Callable[..., None]) -> None:
    tell(f"{number}. {proposal.question}", bold=True)
    tell(
        f"   [{proposal.id}]"
        + f" Bears on {count(proposal.removes, 'stopped call')}." * bool(proposal.removes)
    )
    for word, changes in (("yes", proposal.if_yes), ("no", proposal.if_no)):
        for key, value in _dotted(changes).items():
            tell(f"   If {word}: {key}: {json.dumps(value, ensure_ascii=False)}")


def _dotted(changes: "Changes") -> dict[str, Any]:
    return {".".join(path): value for path, value in changes.items()}


def _as_json(proposal: "Proposal", answer: bool | None) -> dict[str, Any]:
    return {
        "id": proposal.id,
        "question": proposal.question,
        "removes": proposal.removes,
        "if_yes": _dotted(proposal.if_yes),
        "if_no": _dotted(proposal.if_no),
        "answer": answer,
    }


def _say_report(learner: "Learner", report: dict[str, Any]) -> None:
    before, after = report["before"], report["after"]
    say(
        f"{report['spec']} stops {after.stopped:,} of {count(after.calls, 'call')}, in {after.interrupted:,} of "
        f"{count(after.conversations, 'conversation')}. Before, it was {before.stopped:,} in {before.interrupted:,}.",
        bold=True,
    )
    for cause in report["left"]:
        subject = f"{cause.tool}({cause.argument})" if cause.argument else cause.tool
        say(f"{cause.calls:6,}  {subject}  {cause.code}" + (f"  from {cause.source}" if cause.source else ""))
    for note in report["notes"]:
        say(note)
    if left := sum(one["answer"] is None for one in report["questions"]):
        say(
            f"{count(left, 'question')} left open. Answer at a terminal, or as `ID: yes` or `ID: no` in --answers."
        )
