"""A finding of the policy linter."""

from dataclasses import dataclass
from typing import Literal, Self

from checkrein.policy.syntax import Node, Rule

Code = Literal["load", "unknown", "unreachable", "contradictory", "redundant", "subsumed", "cost"]


@dataclass(frozen=True, slots=True)
class LintFinding:
    code: Code
    file: str
    line: int | None
    message: str
    suggestion: str

    @classmethod
    def at(cls, rule: Rule, code: Code, message: str, suggestion: str, node: Node | None = None) -> Self:
        problem = rule.problem(message, suggestion, node)
        return cls(code, problem.file, problem.line, message, suggestion)
