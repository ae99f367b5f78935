"""The vault's rows. A data key encrypts the secrets, and is itself stored wrapped by the master key."""

import secrets
from typing import Any

from sqlalchemy import BigInteger, Column, LargeBinary, Table, Text, bindparam, select

from checkrein.store.keys import Keys, Tampered
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

data_keys = Table(
    "vault_keys",
    metadata,
    Column("version", BigInteger, primary_key=True, autoincrement=False),
    Column("wrapped", LargeBinary, nullable=False),
)

stored = Table(
    "vault_secrets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", BigInteger, nullable=False),  # of its data key
    Column("sealed", LargeBinary, nullable=False),
)

# One statement reads a secret with its key, so that a rotation cannot come between them.
_with_keys = select(stored, data_keys.c.wrapped).outerjoin(data_keys, data_keys.c.version == stored.c.version)
_ALL = Statement(_with_keys)
_ONE = Statement(_with_keys.where(stored.c.name == bindparam("name")))
_LIKE = Statement(_with_keys.where(stored.c.name.like(bindparam("pattern"))))
_NAMES = Statement(select(stored.c.name))
_ADD = Statement(stored.insert())
_REMOVE = Statement(stored.delete().where(stored.c.name == bindparam("name")))
_NEWEST_KEY = Statement(select(data_keys).order_by(data_keys.c.version.desc()).limit(1))
_ADD_KEY = Statement(data_keys.insert())
_DROP_OLDER_KEYS = Statement(data_keys.delete().where(data_keys.c.version < bindparam("version")))


def names(session: Session) -> list[str]:
    return sorted(name for (name,) in session.rows(_NAMES))


def read(session: Session, name: str | None = None) -> dict[str, bytes]:
    """The secret of that name, or all of them."""
    return _unsealed(session, session.rows(_ONE, name=name) if name else session.rows(_ALL))


def read_group(session: Session, prefix: str) -> dict[str, str]:
    """The secrets whose names start with `prefix`, by the rest of each name."""
    rows = [row for row in session.rows(_LIKE, pattern=f"{prefix}%") if row[0].startswith(prefix)]
    return {name.removeprefix(prefix): value.decode() for name, value in _unsealed(session, rows).items()}


def _unsealed(session: Session, rows: list[Any]) -> dict[str, bytes]:
    found = {}
    for each, version, sealed, wrapped in rows:
        try:
            found[each] = _unwrap(session, version, wrapped).unseal(sealed, f"secret/{each}")
        except Tampered:
            raise Tampered(f"The stored secret `{each}` or its key was altered. Set it again.") from None
    return found


def write(session: Session, name: str, value: bytes) -> None:
    version, wrapped = next(iter(session.rows(_NEWEST_KEY)), None) or _add_key(session, 1)
    sealed = _unwrap(session, version, wrapped).seal(value, f"secret/{name}")
    remove(session, name)
    session.change(_ADD, name=name, version=version, sealed=sealed)


def remove(session: Session, name: str) -> bool:
    return session.change(_REMOVE, name=name) == 1


def rotate(session: Session) -> int:
    values = read(session)
    version, _ = _add_key(session, 1 + next((newest for newest, _ in session.rows(_NEWEST_KEY)), 0))
    for name, value in values.items():
        write(session, name, value)
    session.change(_DROP_OLDER_KEYS, version=version)
    return version


def key_place(version: int) -> str:
    return f"vault-key/{version}"


def _add_key(session: Session, version: int) -> tuple[int, bytes]:
    wrapped = session.keys.seal(secrets.token_hex(32).encode(), key_place(version))
    session.change(_ADD_KEY, version=version, wrapped=wrapped)
    return version, wrapped


def _unwrap(session: Session, version: int, wrapped: bytes) -> Keys:
    return Keys(session.keys.unseal(wrapped, key_place(version)), source="the vault")
