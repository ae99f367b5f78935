"""The walk over a line's syntax that finds every command in it."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from checkrein.parse.shell.administration import administers
from checkrein.parse.shell.classify import classify
from checkrein.parse.shell.context import Context, Folders, either
from checkrein.parse.shell.inner import with_guessed, with_inner
from checkrein.parse.shell.special import commands_of_find
from checkrein.parse.shell.syntax import PLAIN, ShellSource, TooLargeError, lines_in_backticks, value_of
from checkrein.parse.shell.uses import Uses
from checkrein.parse.shell.wrappers import entered, perhaps_started, unwrap
from checkrein.parse.shell_line import MAX_DEPTH, MAX_WORDS, UNKNOWN, Command, ShellLine, Words

# Where the shell may be after a statement has succeeded, and after it has failed.
Outcome = tuple[Folders, Folders]

_SIMPLE = frozenset(
    {"command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments"}
)
_LOOPS = frozenset({"for_statement", "while_statement"})
_BLOCKS = _LOOPS | {
    "program", "subshell", "compound_statement", "pipeline", "negated_command", "do_group", "if_statement",
    "elif_clause", "else_clause", "case_statement", "case_item",
}  # fmt: skip
_WORDS = frozenset({"word", "number", "string", "raw_string", "concatenation", "extglob_pattern"})
_REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
_DECLARES = frozenset({"export", "declare", "local", "readonly", "typeset", "unset"})
_KEYWORDS = frozenset({"!", "{", "}", "if", "then", "else", "elif", "while", "until", "do", "done", "fi"})
_DESCRIPTOR = re.compile(r"\d+-?|-")
_PLAIN_TEST = re.compile(r"""\[\[?(?: +(?:[\w./=!~-]+|"[\w./ -]*"|'[\w./ -]*'))* +\]\]?""")
_VALUE = r"""(?:"(?:[\w./ -]|\$\w)*"|[\w./]+|\$[?#])"""
_TEST_OF_VALUES = re.compile(
    rf"\[\[? (?:! )?(?:-[defnrswxzL] (?:{_VALUE}|\$\w+)|{_VALUE} (?:==?|!=) {_VALUE}) \]\]?"
    rf"|\[ {_VALUE} -(?:eq|ne|lt|le|gt|ge) {_VALUE} \]"
)
_EXPANSIONS = frozenset({"command_substitution", "process_substitution", "simple_expansion"})
# Arithmetic, subscripts and indirection evaluate a variable's value, and so any command in it.
_EVALUATES = re.compile(r"\$\(\(|\$\[|\$\{(?!\w+(?:\}|[%#/]|:-))")


def read(line: str, folder: str) -> ShellLine:
    try:
        reader = _Reader(ShellSource(line))
        reader.everything(Context(frozenset({folder})))
    except TooLargeError:
        return ShellLine((), unknown=True, too_large=True, hides=True)
    commands, hides = tuple(reader.commands), reader.hides or reader.doubtful
    unknown = reader.unknown or hides
    return ShellLine(
        commands,
        unknown,
        administers=administers(line, commands, unknown=unknown),
        hides=hides,
        doubtful=reader.doubtful,
        text=line,
    )


class _Reader:
    def __init__(self, source: ShellSource) -> None:
        self.source = source
        self.commands: list[Command] = []
        self.unknown = self.hides = self.doubtful = False
        self._guessing = False
        self._depth = 0
        self._words = 0

    def line(self, line: str, context: Context) -> None:
        outer, self.source = self.source, ShellSource(line)
        self.everything(context)
        self.source = outer

    def everything(self, context: Context) -> None:
        self._statement(self.source.root, context)
        self.doubtful |= self.source.doubtful

    def _spend(self, words: int) -> None:
        self._words += words
        if self._words > MAX_WORDS or self._depth > MAX_DEPTH:
            raise TooLargeError

    def _statement(self, node: Node, context: Context, redirects: Sequence[Node] = ()) -> Outcome:
        self._depth += 1
        self._spend(0)
        kind = node.type
        if kind in _SIMPLE:
            outcome = self._simple(node, context, redirects)
        elif kind == "list":
            outcome = self._list(node, context, redirects)
        elif kind == "redirected_statement" and (body := node.child_by_field_name("body")):
            own = [child for child in node.named_children if child != body]
            outcome = self._statement(body, context, [*own, *redirects])
        elif kind == "redirected_statement" or kind in _REDIRECTS:
            outcome = self._command([], [*node.named_children] if kind not in _REDIRECTS else [node], context)
        elif kind == "test_command" and _PLAIN_TEST.fullmatch(text := self.source.text(node)):
            words = [word.strip("\"'") for word in text.split()[:-1]]
            outcome = self._command(words, redirects, context)
        elif kind == "test_command" and _TEST_OF_VALUES.fullmatch(self.source.text(node)):
            self.unknown = True
            outcome = self._command([], redirects, context)
        else:
            outcome = self._block(node, context, redirects)
        self._depth -= 1
        return outcome

    def _list(self, node: Node, context: Context, redirects: Sequence[Node]) -> Outcome:
        """A chain of `&&` and `||`. The tree hangs the last command's redirects on the whole chain."""
        links = []
        while node.type == "list":
            node, operator, *_, right = node.children
            links.append((operator.type, right, redirects))
            redirects = ()
        passed, failed = self._statement(node, context)
        for joint, right, own in reversed(links):
            start = passed if joint == "&&" else failed
            then = self._statement(right, _at(context, start), own)
            passed = then[0] if joint == "&&" else either(passed, then[0])
            failed = either(failed, then[1]) if joint == "&&" else then[1]
        return passed, failed

    def _block(self, node: Node, context: Context, redirects: Sequence[Node]) -> Outcome:
        kind, folders = node.type, context.folders
        # Functions, arithmetic and any syntax not listed here are searched for commands, but not understood.
        self.unknown |= kind in _EXPANSIONS
        self.hides |= (kind not in _BLOCKS and kind not in _EXPANSIONS) or (
            kind == "compound_statement" and node.children[0].type == "(("
        )
        parts = [child for child in node.named_children if child.type != "comment"]
        if redirects and kind not in ("pipeline", "negated_command"):
            self._command([], redirects, context)
            redirects = ()
        for part in parts:
            if part.type in _WORDS:
                self._values([part], context)
            elif part.type == "variable_name":
                self._start((), Uses(context.assigning(f"{self.source.text(part)}=")))
            else:
                outcome = self._statement(part, _at(context, folders), redirects if part is parts[-1] else ())
                folders = either(folders, either(*outcome))
        self.unknown |= kind in _LOOPS and folders != context.folders
        return (context.folders, context.folders) if kind == "subshell" else (folders, folders)

    def _simple(self, node: Node, context: Context, redirects: Sequence[Node]) -> Outcome:
        text = self.source.text(node)
        if PLAIN.fullmatch(text) and "~" not in text:
            words = text.split()
        else:
            parts = [node] if node.type == "variable_assignment" else node.children
            words = self._values([part for part in parts if part.type not in _REDIRECTS], context)
            redirects = [*(part for part in parts if part.type in _REDIRECTS), *redirects]
        if words and "=" in words[0]:
            # Only the tree knows an assignment from a quoted word that looks like one.
            assignments = [part.type for part in (node, *node.children)].count("variable_assignment")
            for assignment in words[:assignments]:
                context = context.assigning(assignment)
            words = words[assignments:]
            self.hides |= bool(words) and "=" in words[0]
        return self._command(words, redirects, context)

    def _values(self, nodes: Sequence[Node], context: Context) -> list[str]:
        values = []
        for written, parts in self.source.words(nodes):
            self._spend(1)
            values.append(value_of(written))
            if UNKNOWN in values[-1]:
                self._substitutions(written, parts, context)
        return values

    def _substitutions(self, written: str, nodes: Sequence[Node], context: Context) -> None:
        self.unknown = True
        self.hides |= bool(_EVALUATES.search(written))
        for line in lines_in_backticks(written):
            self.line(line, context)
        pending = list(nodes)
        while pending:
            node = pending.pop()
            if node.type.endswith("_substitution") and node.children[0].type != "`":
                self._statement(node, context)
            elif node.type != "command_substitution":
                pending += reversed(node.named_children)

    def _command(self, words: list[str], redirects: Sequence[Node], context: Context) -> Outcome:
        uses = Uses(context)
        following: list[Node] = []
        for redirect in redirects:
            words += self._redirect(redirect, uses, following)
        passed = self._start(tuple(words), uses)
        for statement in following:
            passed = either(
                passed, either(*self._statement(statement, _at(context, either(passed, context.folders))))
            )
        return passed, either(passed, context.folders) if following else context.folders

    def _redirect(self, node: Node, uses: Uses, following: list[Node]) -> list[str]:
        """Note a redirect, and return the command's arguments that the tree puts inside it."""
        if node.type == "heredoc_redirect":
            return self._here_document(node, uses, following)
        operator = next((child.type for child in node.children if not child.is_named), "")
        targets = [child for child in node.named_children if child.type != "file_descriptor"]
        values = self._values(targets, uses.context)
        if operator.startswith("<"):
            uses.input = " ".join([uses.input or "", *values, UNKNOWN])
        if operator.endswith("&-") or not values:
            return values
        if operator != "<<<" and not (operator.endswith("&") and _DESCRIPTOR.fullmatch(values[0])):
            start, unknown, _ = values[0].partition(UNKNOWN)
            uses.hides |= bool(unknown) and "/dev/".startswith(start[:5])  # it may be a socket
            uses.add("read" if operator == "<" else "write", "./-" if values[0] == "-" else values[0])
        return values[1:]

    def _here_document(self, node: Node, uses: Uses, following: list[Node]) -> list[str]:
        body = self.source.expanding_text(node)
        # Only a lone here-document that Bash leaves as it is gives the command's input for certain.
        exact = uses.input is None and not re.search(r"[$`\\]", body)
        exact &= all(child.type != "file_descriptor" for child in node.children)
        uses.input = self.source.input_text(node) + ("" if exact else UNKNOWN)
        arguments = node.children_by_field_name("argument")
        words = self._values(arguments, uses.context)
        for child in node.named_children:
            if child.type in _REDIRECTS:
                words += self._redirect(child, uses, following)
            elif child.type == "heredoc_body" and ("$" in body or "`" in body or "\\\n" in body):
                self._substitutions(body, [child], uses.context)
            elif not child.type.startswith(("heredoc_", "file_descriptor")) and child not in arguments:
                following.append(child)
        return words

    def _start(self, words: Words, uses: Uses) -> Folders:
        """Record what the words start, and return where the shell is once that has succeeded."""
        self._spend(len(words) + 1)
        folders = uses.context.folders
        while (words := _without_keywords(words, uses)) and (inner := unwrap(words, uses)):
            self._spend(len(words))
            if isinstance(inner, str):
                self.line(inner, uses.context)
                uses.context = uses.context._replace(front=(), powers=())
                self._record(classify((), uses))
                return folders
            words = inner
        program = words[0] if words else ""
        if program in _DECLARES:
            _declare(words, uses)
        context = uses.context
        self._record(command := self._with_started(classify(words, uses)))
        if command.program == "find":
            for started in commands_of_find(words):
                self._depth += 1
                self._start(started, Uses(context._replace(unknown=True)))
                self._depth -= 1
        if program in ("cd", "pushd"):
            operands = [word for word in words[1:] if word not in ("--", "-L")] or ["~"]
            moved = context.inside(operands[0] if len(operands) == 1 else UNKNOWN).folders
            return either(folders, moved) if context.wrappers else moved
        return folders

    def _with_started(self, command: Command) -> Command:
        if inner := entered(command):
            return with_inner(command, *self._apart(inner, command.input))
        for guess in () if self._guessing else perhaps_started(command):
            command = with_guessed(command, self._apart(guess, command.input, guessing=True)[0])
        return command

    def _apart(
        self, inner: Words | str, text: str | None, *, guessing: bool = False
    ) -> tuple[list[Command], bool]:
        """The commands in `inner`, which are not the line's own, and whether it hides others."""
        reader, uses = _Reader(self.source), Uses(Context())
        reader._depth, reader._guessing = self._depth + 1, guessing or self._guessing
        reader._words = 0 if guessing else self._words
        uses.input = text
        if isinstance(inner, str):
            reader.line(inner, uses.context)
        else:
            reader._start(inner, uses)
        if not guessing:  # a command has at most three guesses, and a guess has none
            self._words = reader._words
        return reader.commands, reader.hides or reader.doubtful

    def _record(self, command: Command) -> None:
        self.unknown |= command.unknown
        self.hides |= command.hides
        if command.words or command.effects or command.powers or command.reads:
            self.commands.append(command)


def _at(context: Context, folders: Folders) -> Context:
    return context if folders is context.folders else context._replace(folders=folders)


def _without_keywords(words: Words, uses: Uses) -> Words:
    """After `time`, the tree takes the keywords of a block for words."""
    while words and words[0] in _KEYWORDS:
        words, uses.hides = words[1:], True
    return words


def _declare(words: Words, uses: Uses) -> None:
    for word in words[1:]:
        if word[:1] in ("-", "+"):
            uses.hides = True  # options make references, arrays and arithmetic
        else:
            uses.context = uses.context.assigning(word)._replace(front=uses.context.front)
