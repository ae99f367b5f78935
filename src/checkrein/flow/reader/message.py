"""A message, split into clauses."""

from dataclasses import dataclass, field
from functools import cached_property

from checkrein.core.grant import Value
from checkrein.flow.reader.clauses import Clause
from checkrein.flow.reader.tokens import Token
from checkrein.flow.reader.values import values_at
from checkrein.spec.languages import Language


@dataclass
class Message:
    text: str
    language: Language
    clauses: list[Clause]
    _values: dict[Clause, dict[Token, set[Value]]] = field(default_factory=dict)

    @cached_property
    def in_doubt(self) -> bool:
        """Whether anything is negated or doubted, other than in what is to be said to somebody."""
        return any(
            token.plays("negations", "late_negations", "doubts") and token.zone != "topic"
            for clause in self.clauses
            for token in clause.tokens
        )

    @cached_property
    def by_form(self) -> dict[str, list[tuple[Clause, Token]]]:
        """The sums, and the tokens that name something."""
        found: dict[str, list[tuple[Clause, Token]]] = {}
        for clause in self.clauses:
            named = self.values(clause)
            for token in clause.tokens:
                if token.form == "money" or token in named:
                    found.setdefault(token.form, []).append((clause, token))
        return found

    @cached_property
    def things(self) -> set[str]:
        tokens = (token for clause in self.clauses if clause.mood != "refusal" for token in clause.tokens)
        return {thing for token in tokens for thing in token.things}

    def values(self, clause: Clause, *zones: str) -> dict[Token, set[Value]]:
        """The tokens in these zones of a clause, or in any, that name something, and what each names."""
        if clause not in self._values:
            self._values[clause] = {
                token: named
                for index, token in enumerate(clause.tokens)
                if token.form != "mark" and (named := set(values_at(clause, index, self.text, self.language)))
            }
        return {
            token: named for token, named in self._values[clause].items() if not zones or token.zone in zones
        }

    def wording(self, clause: Clause) -> str:
        tokens = [token for token in clause.tokens if token.zone != "excluded"]
        while tokens and tokens[0].plays("pauses", "joiners", "contrasts"):
            del tokens[0]
        if not tokens:
            return ""
        return self.text[min(token.start for token in tokens) : max(token.end for token in tokens)].strip(
            " ,(、"
        )
