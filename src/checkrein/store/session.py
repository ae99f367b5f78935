"""An open store. Its schema is brought up to date and its key is checked before anything else."""

from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from typing import Any, TypeVar

from sqlalchemy import column, inspect, select, table

from checkrein.core.errors import StoreError
from checkrein.store.backend import Backend, WrongKey, key_replaced, no_store
from checkrein.store.keys import Keys
from checkrein.store.operation import Operation
from checkrein.store.schema import REVISIONS, Statement, check_text, properties

T = TypeVar("T")

KEY_STAMP = "key_fingerprint"  # the property that holds `Keys.stamp`
# Every transaction starts with this, so none writes under a key that has been replaced. On a server it also
# takes a shared lock on the table, which a replacement waits for.
_READ_STAMP = f"SELECT max(value) FROM properties WHERE name = '{KEY_STAMP}'"  # noqa: S608 - a constant
_versions = table("alembic_version", column("version_num"))


class Session:
    """A connection that runs statements and transactions. Without `create`, the store must exist already."""

    def __init__(self, backend: Backend, operation: "Operation[Session]", *, create: bool) -> None:
        self._backend, self._operation = backend, operation
        self.in_transaction = False
        self._locks: set[str] = set()
        self._afterwards: list[Callable[[], object]] = []
        # Once a commit has been sent, a lost connection leaves it unknown whether it took effect.
        self.committing = False
        self._stamp: str | None = None
        with ExitStack() as on_failure:
            self.connection = on_failure.enter_context(operation.connect(backend, create=create))
            driver: Any = self.connection.connection.driver_connection
            self._cursor, self._dialect = driver.cursor(), self.connection.dialect
            self.read_clock()
            revision = self._revision()
            if revision is None and not create:
                raise no_store(backend)
            backend.prepare(self._cursor)
            if revision is None:
                self._migrate()
            self.keys = self._find_keys()
            if revision not in (None, REVISIONS[-1]):
                self._migrate()
            on_failure.pop_all()

    def rows(self, statement: Statement, **values: Any) -> list[Any]:
        return self._execute(statement, values).fetchall()  # type: ignore[no-any-return]

    def change(self, statement: Statement, **values: Any) -> int:
        """The number of rows inserted, updated or deleted."""
        return self._execute(statement, values).rowcount  # type: ignore[no-any-return]

    def change_each(self, statement: Statement, rows: list[dict[str, Any]]) -> int:
        text, constants = statement.compiled(self._dialect)
        for values in rows:
            check_text(values)
        self._cursor.executemany(text, [constants | values for values in rows])
        return self._cursor.rowcount  # type: ignore[no-any-return]

    def transaction(self, work: "Callable[[Session], T]", *, long: bool = False) -> T:
        """All of `work` commits, or none of it. What it reads stays true only under a `lock`.

        A `long` one, such as a migration, does not count towards the deadline.
        """
        if self.in_transaction:
            return work(self)
        self._afterwards = []
        try:
            self.in_transaction, self.committing = True, False
            self._backend.begin(self._cursor, _READ_STAMP if self._stamp else "SELECT NULL", long=long)
            self._check_stamp()
            with self._operation.untimed() if long else nullcontext():
                result = work(self)
                self.committing = True
                self._backend.commit(self._cursor)
                self.committing = False
        except BaseException as cause:
            with suppress(self._dialect.loaded_dbapi.Error):
                self._backend.roll_back(self._cursor, cause)
            raise
        finally:
            self.in_transaction = False
            self._locks.clear()
        for step in self._afterwards:
            step()
        return result

    def lock(self, *names: str) -> None:
        """Keep other transactions from these names until this one ends. Outside a transaction it does nothing.

        A call locks in this order, so that no two wait for each other: its run, its idempotency key, its
        counters, its approval, its tenant's quota. Should two do so all the same, one starts again.
        """
        if self.in_transaction and self._backend.shared and (wanted := sorted(set(names) - self._locks)):
            for name in wanted:
                check_text({name.partition(" ")[0]: name})
            self._backend.lock(self._cursor, wanted)
            self._locks.update(wanted)

    def now(self) -> float:
        return self._backend.clock.now()

    def read_clock(self) -> None:
        self._backend.read_clock(self._cursor)

    def checked_keys(self) -> Keys:
        """The keys, for use outside a transaction. Raises WrongKey if the master key has been replaced."""
        if not self.in_transaction:
            self._cursor.execute(_READ_STAMP)
            self._check_stamp()
        return self.keys

    def after_commit(self, step: Callable[[], object]) -> None:
        if self.in_transaction:
            self._afterwards.append(step)
        else:
            step()

    def close(self) -> None:
        self.connection.invalidate()  # closes the driver's connection, even a broken one, and sends nothing

    def _execute(self, statement: Statement, values: dict[str, Any]) -> Any:
        check_text(values)
        text, constants = statement.compiled(self._dialect)
        return self._cursor.execute(text, constants | values)

    def _revision(self) -> str | None:
        """The stored schema's revision; None for an empty database."""
        tables = inspect(self.connection).get_table_names()
        if not tables:
            return None
        revision: str | None = self.connection.scalar(select(_versions)) if _versions.name in tables else None
        if revision is None:
            raise StoreError(f"The database at {self._backend} is damaged or is not a Checkrein store.")
        if revision not in REVISIONS:
            raise StoreError(
                f"The store at {self._backend} was written by a newer version of Checkrein "
                f"(schema {revision!r}; this version knows up to {REVISIONS[-1]!r}). Upgrade Checkrein."
            )
        return revision

    def _check_stamp(self) -> None:
        if self._cursor.fetchall() != [(self._stamp,)]:
            raise key_replaced(self._backend)

    def _find_keys(self) -> Keys:
        backend = self._backend
        self._stamp = stamp = self._cursor.execute(_READ_STAMP).fetchall()[0][0] or ""
        # In this order, since another process may be renaming a pending key.
        pending, given = backend.pending_keys(), backend.keys(generate=False)
        if keys := given.opening(stamp):
            return keys
        for candidate in pending:
            if found := candidate.opening(stamp):
                self.transaction(lambda _: backend.adopt(found))
                return found
        raise WrongKey(
            f"The master key in {given.source} does not match the store at {backend}. "
            "Supply the store's key. If that was replaced, restart with the new one."
        )

    def _migrate(self) -> None:
        with self._operation.untimed():
            from checkrein.store.migrations import upgrade  # slow, so not under the lock

        def work(_: Session) -> None:
            self.lock("schema")
            # Read again: another process may have got here first.
            revision = self._revision()
            if revision != REVISIONS[-1]:
                upgrade(self.connection)
            if revision is None:
                stamp = self._backend.keys(generate=True).stamp()
                self.connection.execute(properties.insert().values(name=KEY_STAMP, value=stamp))

        self.transaction(work, long=True)
