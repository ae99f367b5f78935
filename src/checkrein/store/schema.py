"""The tables' shared metadata. Each area's module declares its own, as of the newest migration."""

from pathlib import Path

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, Table, Text

# Oldest first. Read from the files' names, so that opening an up-to-date store need not load Alembic.
REVISIONS = sorted(
    path.name[:4] for path in Path(__file__).with_name("migrations").glob("versions/[0-9]*.py")
)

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
