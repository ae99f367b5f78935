"""Named secrets, encrypted in the store. Every change is audited, and no value is ever in a record or an error."""

import time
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
        self._stale_at = 0.0

    def set(self, name: str, value: str, *, by: str | None = None) -> None:
        """Add a secret, or replace it."""
        from checkrein.store import vault_table

        check_name(name)
        encoded = _encode(value)

        def work(session: "Session") -> None:
            vault_table.write(session, name, encoded)
            self._record("set", by, secret=name)

        self._store.write(work, lock="vault")
        self._stale_at = 0.0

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
            try:
                values = self.values() if self._store.exists() else []
            except StoreError:
                if self._known is None:
                    raise
                values = self._known
            self._known = self._known if values == self._known else values
            self._stale_at = time.monotonic() + 1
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
