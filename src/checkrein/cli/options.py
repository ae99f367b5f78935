"""Options that several commands share."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from checkrein.store import Store

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Spec = Annotated[
    Path | None,
    Option("--spec", envvar="CHECKREIN_SPEC", metavar="PATH", help="The spec. Default: ./checkrein.yaml."),
]
Agent = Annotated[str | None, Option("--agent", metavar="NAME", help="The agent that calls.")]
Tenant = Annotated[str | None, Option("--tenant", metavar="NAME", help="The run's tenant.")]
Principal = Annotated[str | None, Option("--principal", metavar="NAME", help="The user that the run is for.")]
Roles = Annotated[list[str] | None, Option("--role", metavar="NAME", help="A role of the user. Repeatable.")]
State = Annotated[
    str | None,
    Option(
        "--state",
        metavar="STATE",
        help="A folder or a postgresql:// URL. Default: CHECKREIN_STATE, else the user's.",
    ),
]
UnusedSpec = Annotated[str | None, Option("--spec", hidden=True)]  # so that scripts can always pass it


def open_store(state: str | None, *, create: bool = False) -> "closing[Store]":
    """The store that `--state` names."""
    from checkrein.store import Store

    return closing(Store(state, create=create))
