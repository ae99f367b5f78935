"""Who a run acts for."""

from dataclasses import dataclass

from checkrein.core.errors import UsageError


@dataclass(frozen=True, slots=True)
class Caller:
    """Who a run acts for, as the application says. `delegators` are the agents whose calls it is inside."""

    agent: str | None = None
    tenant: str | None = None
    principal: str | None = None
    roles: frozenset[str] = frozenset()
    delegators: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not all(isinstance(name, str | None) for name in (self.agent, self.tenant, self.principal)):
            raise UsageError("`agent`, `tenant` and `principal` are strings.")
        if any(len(name or "") > 256 for name in (self.agent, self.tenant, self.principal)):
            raise UsageError("`agent`, `tenant` and `principal` have at most 256 characters.")


@dataclass(frozen=True, slots=True)
class Claim:
    """Whose limits and budgets an action draws on.

    `runs` is this run's id, then its parents'. `started` and `turn` are those of the outermost.
    """

    runs: tuple[str, ...]
    started: float
    turn: int
    agent: str | None
    tenant: str | None
    principal: str | None
    owner: str  # the run whose deletion erases what this one stores
