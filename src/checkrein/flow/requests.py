"""Turns the user's messages into grants, by the built-in reader or by the answers of a model reader."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from checkrein.core.grant import Grant, Reading
from checkrein.flow.grants import Grants
from checkrein.flow.user_words import UserWords

_MOST_QUESTIONS = 5
UNREAD = "The reader could not read the user's last message."


@dataclass(slots=True)
class Question:
    """A call that the user is asked to confirm. It is `shown` unless a reply has come since that left it out."""

    text: str = field(repr=False)
    grant: Grant
    shown: bool = True


@dataclass(slots=True, repr=False)
class Unread:
    """A message, the questions that it answers, and the uses of grants that came after it."""

    number: int
    text: str
    questions: list[Question]
    uses: list[Callable[[], None]] = field(default_factory=list)


class Requests:
    """With `intents`, the built-in reader reads each message when a grant is first needed.

    Without, the engine must `answer` each of the `unread`. Until it has, the user's words grant nothing.
    """

    def __init__(self, grants: Grants, words: UserWords, intents: Mapping[str, Sequence[str]] | None) -> None:
        self._grants, self._words, self._intents = grants, words, intents
        self.unread: list[Unread] = []
        self.reading = threading.Lock()  # held while a model reader is asked
        self.questions: list[Question] = []

    @property
    def grants(self) -> Grants:
        """Up to date, unless messages are left `unread`."""
        while self.unread and self._intents is not None:
            from checkrein.flow.reader import read

            message = self.unread[0]
            self.answer(message.number, read(message.text, self._intents, self._grants.latest))
        return self._grants

    @property
    def has_counted_grants(self) -> bool:
        """Whether a call that does not spend may use a grant up."""
        grants = self._grants
        return bool(
            grants.exact or grants.standing or (self.unread and any(one.questions for one in self.unread))
        )

    def holds_exact(self, grant: Grant) -> bool:
        return self._grants.holds_exact(grant)

    def add_exact(self, grant: Grant) -> None:
        self._grants.add_exact(grant)

    def hear_user(self, text: str) -> None:
        shown, self.questions = [question for question in self.questions if question.shown], []
        self.unread.append(Unread(len(self._words.messages), text, shown))
        self._words.add(text)

    def hear_assistant(self, text: str) -> None:
        for question in self.questions:
            question.shown = question.text in text

    def ask(self, question: Question) -> None:
        others = [other for other in self.questions if other.text != question.text]
        self.questions = [*others, question][-_MOST_QUESTIONS:]

    def answer(self, number: int, reading: Reading) -> None:
        """Messages are read in order, and each only once."""
        if not (self.unread and self.unread[0].number == number):
            return
        message = self.unread.pop(0)
        self._grants.take(reading)
        for question in message.questions if reading.agrees else ():
            self._grants.add_exact(question.grant)
        waiting, self.unread = self.unread, []  # a use sees the grants as they stood at its call
        try:
            for use in message.uses:
                use()
        finally:
            self.unread = waiting
