"""Turns policy text into rules whose names are not yet resolved."""

import math
import re
from functools import cache
from pathlib import Path
from typing import Any

import orjson
from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken, v_args

from checkrein.core.errors import Problem, SpecError
from checkrein.policy.syntax import GROUP, Kind, Node, Rule, const

MAX_DEPTH = 48

_EXPECTED = {"DOT": "`.`", "COMMA": "`,`", "RPAR": "`)`", "RBRACE": "`}`", "RSQB": "`]`", "NUMBER": "a value"}
_STRAY = {
    "'": "Put text in double quotes.",
    "“": "Use straight double quotes.",
    "”": "Use straight double quotes.",
    '"': "Close the quotation on the same line.",
    "#": "A comment starts with `%`.",
    "&": "Join conditions with `,`.",
    "|": "Write alternatives as `( a ; b )`.",
    "!": "Write `not`, or `!=`.",
}
# JSON's escapes, but for \b, which in a pattern is a word's edge. Any other backslash stands for itself.
_ESCAPE = re.compile(r'\\(["\\/nrt]|u[0-9a-fA-F]{4})|\\|[\x00-\x1f]')


class _Malformed(Exception):
    def __init__(self, line: int | None, message: str, suggestion: str) -> None:
        self.line, self.message, self.suggestion = line, message, suggestion


def parse(text: str, file: str, first_line: int = 1) -> list[Rule]:
    """Raises SpecError at the first fault."""
    try:
        parsed: Any = _parser().parse("\n" * (first_line - 1) + text)
        return [Rule(head, body, file, head.line, message, hint) for head, body, message, hint in parsed]
    except _Malformed as fault:
        problem = Problem(file, fault.line, "", fault.message, fault.suggestion)
    except UnexpectedInput as fault:
        problem = Problem(file, fault.line, f"column {fault.column}", *_describe(fault))
    raise SpecError([problem])


def _describe(fault: UnexpectedInput) -> tuple[str, str]:
    if isinstance(fault, UnexpectedCharacters):
        return f"Unexpected {fault.char!r}.", _STRAY.get(fault.char, "Remove it.")
    if not isinstance(fault, UnexpectedToken) or fault.token.type == "$END":
        return "The policy ends inside a rule.", "Close its brackets, and end it with `.`."
    expected = " or ".join(
        text for name, text in _EXPECTED.items() if name in (fault.accepts or fault.expected)
    )
    return f"Unexpected {fault.token[:40]!r}.", f"Expected {expected or 'a name'} here."


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", transformer=_Builder())


def _text(token: Token) -> str:
    try:
        return str(orjson.loads(_ESCAPE.sub(lambda m: m[0] if m[1] else f"\\u{ord(m[0]):04x}", token)))
    except orjson.JSONDecodeError:
        raise _Malformed(token.line, "The text holds a lone surrogate.", "Remove it.") from None


def _node(kind: Kind, name: str, args: Any, line: int | None) -> Node:
    """While parsing, `value` holds a node's height, so that no later pass can overflow the stack."""
    height = 1 + max((arg.value or 0 for arg in args if arg.kind != "const"), default=0)
    if height > MAX_DEPTH:
        raise _Malformed(
            line, f"The rule nests deeper than {MAX_DEPTH} levels.", "Split it into helper rules."
        )
    return Node(kind, str(name), tuple(args), line or 0, height)


def _conjuncts(node: Node) -> tuple[Node, ...]:
    return node.args if node.kind == "and" else (node,)


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """A bare name, and a name with arguments, become atoms here wherever they stand."""

    def start(self, *rules: object) -> object:
        return rules

    def rule(
        self, head: Node, message: Token | None, word: Token | None, hint: Token | None, body: Node | None
    ) -> object:
        if word not in (None, "hint"):
            raise _Malformed(head.line, f"Unexpected `{word}` in a rule's head.", "Write `hint`, or `:-`.")
        return (
            head,
            _conjuncts(body) if body else (),
            _text(message) if message else "",
            _text(hint) if hint else "",
        )

    def terms(self, *terms: Node) -> object:
        return terms

    def application(self, name: Token, terms: tuple[Node, ...] | None = None) -> Node:
        return _node("atom", name, terms or (), name.line)

    head = name = application

    def any(self, *branches: Node) -> Node:
        return _node("or", "", branches, branches[0].line)

    def all(self, *parts: Node) -> Node:
        return _node("and", "", parts, parts[0].line)

    def negation(self, inner: Node) -> Node:
        return _node("not", GROUP if inner.kind in ("and", "or") else "", (inner,), inner.line)

    def group(self, inner: Node) -> Node:
        return _node("and", "", (inner,), inner.line) if inner.kind in ("atom", "test", "not") else inner

    def comparison(self, left: Node, operator: str, right: Node) -> Node:
        return _node("test", "=" if operator == "==" else operator, (left, right), left.line)

    def member(self, left: Node, right: Node) -> Node:
        return _node("test", "in", (left, right), left.line)

    def non_member(self, left: Node, right: Node) -> Node:
        return _node("not", "", (_node("test", "in", (left, right), left.line),), left.line)

    def arithmetic(self, left: Node, operator: Token, right: Node) -> Node:
        return _node("apply", operator, (left, right), left.line)

    def negative(self, sign: Token, inner: Node) -> Node:
        if inner.kind == "const" and type(inner.value) in (int, float) and inner.value < 2**63:
            return const(-inner.value, inner.line)
        return _node("apply", "-", (const(0), inner), sign.line)

    def constant(self, token: Token) -> Node:
        if token.type == "STRING":
            return const(_text(token), token.line or 0)
        if not math.isfinite(number := float(token)) or (token.isdigit() and number >= 2**63):
            raise _Malformed(token.line, "The number is too large.", "Put a long identifier in quotes.")
        return const(int(token.lstrip("0") or 0) if token.isdigit() else number, token.line or 0)

    def variable(self, name: Token) -> Node:
        return _node("var", name, (), name.line)

    def aggregate(self, name: Token, terms: tuple[Node, ...], body: Node) -> Node:
        return _node("aggregate", name, (_node("apply", "[]", terms, name.line), body), name.line)

    def field(self, base: Node, name: Token) -> Node:
        return _node("field", "", (base, const(name[1:])), base.line)

    def index(self, base: Node, key: Node) -> Node:
        return _node("field", "", (base, key), base.line)

    def array(self, bracket: Token, terms: tuple[Node, ...] | None) -> Node:
        return _node("apply", "[]", terms or (), bracket.line)

    def pair(self, key: Token, value: Node) -> object:
        return const(_text(key)), value

    def mapping(self, brace: Token, *pairs: tuple[Node, Node] | None) -> Node:
        return _node("apply", "{}", [node for pair in pairs if pair for node in pair], brace.line)
