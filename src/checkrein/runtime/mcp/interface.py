"""What this package needs of a `Guard` and of a `Run`, both of which import it."""

from collections.abc import Collection
from typing import Any, Protocol

from checkrein.confine.check import Bounds
from checkrein.confine.egress import Egress
from checkrein.core.decision import Reason
from checkrein.core.errors import Denied
from checkrein.core.finding import Category, Finding
from checkrein.core.mode import Mode
from checkrein.engine.tool import Tools
from checkrein.spec.load import Spec
from checkrein.store import Store
from checkrein.store.vault import Vault


class GuardLike(Protocol):
    spec: Spec
    mode: Mode
    tools: Tools
    bounds: Bounds
    store: Store
    secrets: Vault

    def scan(self, text: str, only: Collection[Category] | None = None) -> list[Finding]: ...

    def mask(self, value: Any) -> Any: ...

    def egress(self, surface: str) -> Egress: ...


class RunLike(Protocol):
    agent: str | None

    def may_use(self, tool: str) -> bool: ...

    def screen(self, value: Any) -> Any: ...

    def refuse(self, name: str, reason: Reason) -> Denied: ...

    def egress(self, surface: str) -> Egress: ...
