"""The tables as they are after the newest migration."""

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, Table, Text

# Oldest first. Listed here so that opening an up-to-date store need not load Alembic.
REVISIONS = ("0001",)

metadata = MetaData()

properties = Table(
    "properties",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    # In SQLite only INTEGER makes the key the row id, which saves writing an index on each append.
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("body", LargeBinary, nullable=False),
    Column("mac", LargeBinary, nullable=False),
)
