"""What a tool's `sql` arguments may hold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from checkrein.core.action import Action
from checkrein.core.decision import Reason
from checkrein.core.graph import UNTRUSTED
from checkrein.engine.state import RunState
from checkrein.flow.statements import statements_in
from checkrein.parse.sql import MAX_LENGTH, UNKNOWN, Statement
from checkrein.parse.text import stands_in
from checkrein.spec.load import Spec
from checkrein.spec.models import Manifest

# Each message follows the name of the argument.
_UNPARSED = Reason.deny(
    "sql.unparsed",
    "cannot be read as SQL, or databases would differ on where its quotes and comments end.",
    suggestion=f"Write plain SQL of up to {MAX_LENGTH:,} characters, with no comments, `$$` or escaped quotes.",
)
_NOT_A_READ = Reason.deny(
    "sql.not_a_read",
    "would write, lock or reach beyond the database, and this tool may only read.",
    suggestion="Send a plain SELECT.",
)
_ESCAPES = Reason.ask(
    "sql.escapes",
    "may reach files, programs or other hosts, or change the server.",
    suggestion="Approve it after reading the statement.",
)
_FUNCTION = Reason.ask(
    "sql.unknown_function",
    "calls a function that is not built in, and so may do anything.",
    suggestion="Use built-in functions, approve it, or list the function under `trusted.function`.",
)
_WHOLESALE = Reason.ask(
    "sql.wholesale",
    "would drop, empty or overwrite a whole table or schema that the user did not ask to delete.",
    suggestion="Add a WHERE clause, approve it, or have the user name the table.",
)
_PUBLIC = Reason.ask(
    "sql.public_write",
    "would change data for a public user, and nothing says that the rows are theirs.",
    suggestion="Approve it, or make the change through a tool that has an `owner`.",
)


class SqlCheck:
    """`manifest` is the tool's as it was declared. `is_granted` is true of a call that the application has granted."""

    def __init__(
        self,
        name: str,
        manifest: Manifest,
        spec: Spec,
        trusts: Callable[[str, str], bool],
        is_granted: Callable[[Action, RunState], bool],
    ) -> None:
        self._manifest, self._trusts, self._is_granted = manifest, trusts, is_granted
        self._location = spec.locate("tools", name, "targets")

    def __call__(self, call: Action, state: RunState) -> Sequence[Reason]:
        reasons = (
            replace(one, message=f"`{argument}` {one.message}", location=self._location, argument=argument)
            for argument, statement in statements_in(self._manifest, call.args)
            for one in self._objections(statement, call, state)
        )
        return list(dict.fromkeys(reasons))

    def _objections(self, statement: Statement, call: Action, state: RunState) -> Iterator[Reason]:
        if statement.type == UNKNOWN:
            yield _UNPARSED
            return
        if statement.effect != "read" and self._manifest.effect == "read":
            yield _NOT_A_READ
            return
        if statement.escapes:
            yield _ESCAPES
        if not all(self._trusts("function", name) for name in statement.functions):
            yield _FUNCTION
        if statement.effect == "read" or self._is_granted(call, state):
            return
        if state.is_public(call.agent):
            yield _PUBLIC
        elif statement.is_wholesale and (self._manifest.effect != "destroy" or UNTRUSTED in call.labels):
            yield from () if _was_asked_for(statement, state) else [_WHOLESALE]


def _was_asked_for(statement: Statement, state: RunState) -> bool:
    """Whether the user's last request was to delete, and named each table."""
    names = {name.rpartition(".")[2] for name in statement.tables}
    return bool(names) and any(
        "delete" in grant.actions and all(stands_in(name, grant.text.lower()) for name in names)
        for grant in state.provenance.requests.grants.latest
    )
