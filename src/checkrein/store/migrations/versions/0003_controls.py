"""Counters, idempotency keys and kill switches."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, LargeBinary, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "counters",
        Column("meter", Text, primary_key=True),
        Column("holder", Text, primary_key=True),
        Column("expires", Double, primary_key=True),
        Column("used", BigInteger, nullable=False),
        Column("run", Text),
        Column("touched", Double, nullable=False),
    )
    op.create_table(
        "idempotency_keys",
        Column("key", Text, primary_key=True),
        Column("state", Text, nullable=False),
        Column("attempt", Text, nullable=False),
        Column("process", Text, nullable=False),
        Column("until", Double, nullable=False),
        Column("run", Text, nullable=False),
        Column("result", LargeBinary),
    )
    op.create_index("idempotency_keys_by_run", "idempotency_keys", ["run"])
    op.create_table(
        "switches",
        Column("kind", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("stopped_by", Text, nullable=False),
        Column("since", Double, nullable=False),
    )
