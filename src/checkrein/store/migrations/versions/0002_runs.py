"""Stored runs and approvals."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, LargeBinary, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "runs",
        Column("id", Text, primary_key=True),
        Column("tenant", Text),
        Column("principal", Text),
        Column("ended", Double),
        Column("labels", Text, nullable=False),
        Column("start", BigInteger, nullable=False),
        Column("length", BigInteger, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("created", Double, nullable=False),
        Column("touched", Double, nullable=False),
    )
    op.create_index("runs_by_tenant", "runs", ["tenant"])
    op.create_table(
        "run_entries",
        Column("run", Text, primary_key=True),
        Column("seq", BigInteger, primary_key=True, autoincrement=False),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_table(
        "approvals",
        Column("id", Text, primary_key=True),
        Column("call", Text, nullable=False),
        Column("edited_from", Text),
        Column("run", Text, nullable=False),
        Column("tenant", Text),
        Column("expires", Double, nullable=False),
        Column("request", LargeBinary, nullable=False),
        Column("answer", LargeBinary),
    )
    op.create_index("approvals_by_call", "approvals", ["call"])
    op.create_index("approvals_by_edit", "approvals", ["edited_from"])
