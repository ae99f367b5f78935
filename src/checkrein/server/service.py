"""What all the routes of one server share."""

import logging
import threading
from os import PathLike

from checkrein.core.errors import CheckreinError
from checkrein.runtime.guard import Guard
from checkrein.server.guards import Guards, Source
from checkrein.server.limits import Limits, Rates
from checkrein.server.meter import Meter
from checkrein.server.waiting import WaitingCalls
from checkrein.store import Store
from checkrein.store.chain_watch import ChainWatch
from checkrein.store.policies import bound_anywhere
from checkrein.store.tokens import Token, Tokens

log = logging.getLogger("checkrein")


class Service:
    """`spec` and `state` are as for `Guard.load`. Its methods may block."""

    def __init__(
        self, spec: Source = None, state: str | PathLike[str] | None = None, limits: Limits | None = None
    ) -> None:
        self.store = Store(state)
        self.tokens = Tokens(self.store)
        self.chain = ChainWatch(self.store)
        self.guards = Guards(spec, self.store)
        self.waiting = WaitingCalls(self.store)
        self.limits = limits or Limits()
        self.rates, self.meter = Rates(self.limits.rate), Meter()
        self.reloads = {"loaded": 0, "failed": 0}
        self._reloading = threading.Lock()

    @property
    def guard(self) -> Guard:
        """The spec's own, with no uploaded policy."""
        return self.guards.base

    def guard_for(self, token: Token, run_id: str | None = None) -> Guard:
        """The guard that decides for this token, in the run with this stored id."""
        return self.guards.get(token.tenant, run_id)

    def reload(self, *, by: str) -> None:
        """Raises, and changes nothing, unless the spec loads and every bound policy still fits it."""
        with self._reloading:
            try:
                guards = Guards(self.guards.source, self.store)
                guards.try_out()
                for policy in bound_anywhere(self.store):
                    guards.try_out([(policy.text, policy.name, 1)])
                self.store.audit.append({"type": "reload", "spec": guards.base.spec.digest, "by": by})
            except CheckreinError as error:
                self.reloads["failed"] += 1
                log.error("The reload failed, and the old spec stays in force. %s", error)
                raise
            self.guards = guards
            self.reloads["loaded"] += 1

    def first_token(self) -> str | None:
        """An admin's token for all tenants, if the store has never had a token. One replica alone gets it."""
        return self.store.write(
            lambda _: None if self.tokens.all() else self.tokens.create("admin", by="first start")[0],
            lock="tokens",
        )

    def close(self) -> None:
        self.guards.close()
