"""Named secrets, encrypted in the store. Every change is audited, and no value is ever in a record or an error."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from checkrein.core.errors import StoreError, UsageError
from checkrein.spec.secrets import NAME_RULE, is_secret_name
from checkrein.store import Store

if TYPE_CHECKING:
    from checkrein.store.session import Session

_NONE: list[str] = []
MAX_SECRET_BYTES = 64 * 1024


class Vault:
    """Stores and reads named secrets. `by` says in the audit log who made a change.

    The tables are imported late, since they load SQLAlchemy.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: list[str] | None = None
        self._stale_at, self._changes = 0.0, 0

    def set(self, name: str, value: str, *, by: str | None = None) -> None:
        """Add a secret, or replace it."""
        from checkrein.store import vault_table

        check_name(name)
        encoded = _encode(value)

        def work(session: "Session") -> None:
            vault_table.write(session, name, encoded)
            self._record("set", by, secret=name)

        self._store.write(work, lock="vault")
        self._changed()

    def get(self, name: str) -> str:
        from checkrein.store import vault_table

        check_name(name)
        found = self._store.read(lambda session: vault_table.read(session, name))
        if not found:
            raise _unknown(name)
        return found[name].decode()

    def delete(self, name: str, *, by: str | None = None) -> None:
        from checkrein.store import vault_table

        check_name(name)

        def work(session: "Session") -> None:
            if not vault_table.remove(session, name):
                raise _unknown(name)
            self._record("deleted", by, secret=name)

        self._store.write(work, lock="vault")
        self._store.empty_wal()

    def group(self, prefix: str) -> dict[str, str]:
        """The secrets whose names start with `prefix`, by the rest of each name. They are masked from now on."""
        from checkrein.store import vault_table

        found = self._store.read(lambda session: vault_table.read_group(session, prefix))
        if not all(value in (self._known or ()) for value in found.values()):
            self._changed()
        return found

    def change_group(
        self,
        prefix: str,
        change: Callable[[dict[str, str]], dict[str, str]],
        outcome: str | None,
        by: str | None,
    ) -> dict[str, str]:
        """Replace a group in one transaction, and return it as it was. An `outcome` is audited."""
        from checkrein.store import vault_table

        def work(session: "Session") -> dict[str, str]:
            held = vault_table.read_group(session, prefix)
            wanted = change(held)
            for key in held.keys() - wanted.keys():
                vault_table.remove(session, prefix + key)
            for key, value in wanted.items() - held.items():
                vault_table.write(session, prefix + key, _encode(value))
            if outcome and wanted != held:
                self._record(outcome, by, secret=f"{prefix}*")
            return held

        held = self._store.write(work, lock="vault")
        self._changed()
        return held

    def names(self) -> list[str]:
        from checkrein.store import vault_table

        return self._store.read(vault_table.names)

    def values(self) -> list[str]:
        """Every secret's value, for redacting them from text."""
        from checkrein.store import vault_table

        return [value.decode() for _, value in sorted(self._store.read(vault_table.read).items())]

    def known_values(self) -> list[str]:
        """`values`, cached for a second, and the same list object until they change. It creates no store.

        While the store is unreachable, the last values read are used.
        """
        if self._known is None or time.monotonic() >= self._stale_at:
            changes = self._changes
            try:
                values = self.values() if self._store.exists() else []
            except StoreError:
                if self._known is None:
                    raise
                values = self._known
            self._known = self._known if values == self._known else values
            self._stale_at = time.monotonic() + 1 if changes == self._changes else 0.0
        return self._known or _NONE

    def rotate(self, *, by: str | None = None) -> int:
        """Encrypt every secret under a new data key and destroy the old one, or do nothing. Returns its version."""
        from checkrein.store import vault_table

        def work(session: "Session") -> int:
            version = vault_table.rotate(session)
            self._record("rotated", by, key_version=version)
            return version

        version = self._store.write(work, lock="vault")
        self._store.empty_wal()
        return version

    def _changed(self) -> None:
        self._changes += 1
        self._stale_at = 0.0

    def _record(self, outcome: str, by: str | None, **details: object) -> None:
        self._store.audit.append({"type": "vault", "outcome": outcome, "by": by, **details})


def check_name(name: object) -> None:
    if not (isinstance(name, str) and is_secret_name(name)):
        # Not quoted, since it may be the value in the wrong place.
        raise UsageError(f"That is not the name of a secret, or it looks like a secret's value. {NAME_RULE}")


def _encode(value: object) -> bytes:
    if not isinstance(value, str):
        raise UsageError(f"A secret is text, not {type(value).__name__}.")
    if not value.strip():
        raise UsageError("The secret is empty.")
    try:
        encoded = value.encode()
    except UnicodeEncodeError:
        raise UsageError("The secret is not UTF-8 text. Encode a binary one as base64.") from None
    if len(encoded) > MAX_SECRET_BYTES:
        raise too_large()
    return encoded


def too_large() -> UsageError:
    return UsageError(f"The secret is larger than {MAX_SECRET_BYTES:,} bytes.")


def _unknown(name: str) -> UsageError:
    return UsageError(f"There is no secret `{name}`. `checkrein secrets list` shows the names.")
