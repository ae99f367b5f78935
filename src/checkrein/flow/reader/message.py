"""A message, split into clauses."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from checkrein.core.grant import Value
from checkrein.flow.reader.clauses import Clause
from checkrein.flow.reader.money import is_estimate
from checkrein.flow.reader.tokens import ADDRESSES, Token, at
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
        return any(map(_doubts, self.clauses))

    @cached_property
    def doubted(self) -> set[Clause]:
        """The clauses that negate or doubt their own values, or that one with no values goes on to doubt."""
        doubted, last = set(), None
        for clause in self.clauses:
            if clause.has("warnings"):
                return set(self.clauses)
            if any(token.form in (*ADDRESSES, "path", "money") for token in clause.tokens):
                last = clause
            if last and _doubts(clause) and (clause is last or clause.mood != "refusal"):
                doubted.add(last)
        return doubted

    @cached_property
    def currencies(self) -> set[str]:
        return {
            token.currency
            for clause in self.clauses
            for token in clause.tokens
            if token.currency and token.zone != "excluded"
        }

    @cached_property
    def by_form(self) -> dict[str, list[tuple[Clause, Token]]]:
        """The sums, and the tokens that name something."""
        found: dict[str, list[tuple[Clause, Token]]] = {}
        for clause in self.clauses:
            named = self.values(clause)
            for token in clause.tokens:
                if token in named or (token.form == "money" and self._is_sum(clause, token)):
                    found.setdefault(token.form, []).append((clause, token))
        return found

    @cached_property
    def things(self) -> set[str]:
        tokens = (token for clause in self.clauses if clause.mood != "refusal" for token in clause.tokens)
        return {thing for token in tokens for thing in token.things}

    @cached_property
    def _bare_numbers(self) -> set[float]:
        return {
            float(token.amount or 0)
            for clause in self.clauses
            for index, (before, token) in enumerate(pairwise(clause.tokens))
            if token.form == "number"
            and before.plays("targets", "places", "supplies", "determiners", "corrections", "statements")
            and not at(clause.tokens, index + 2).plays("units")
        }

    def _is_sum(self, clause: Clause, token: Token) -> bool:
        """Whether money is a sum in its own right, and no bare number such as "now 130" rivals it."""
        amount = float(token.amount or 0)
        rivalled = any(0.1 * amount < rival < 10 * amount for rival in self._bare_numbers)
        return not rivalled and not is_estimate(clause.tokens, clause.tokens.index(token))

    def before(self, clause: Clause) -> Clause | None:
        index = self.clauses.index(clause)
        return self.clauses[index - 1] if index else None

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


def _doubts(clause: Clause) -> bool:
    return any(
        token.plays("negations", "late_negations", "doubts", "warnings") and token.zone != "topic"
        for token in clause.tokens
    )
