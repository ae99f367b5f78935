"""The audit log's index. It starts empty, so that a long log does not hold up the migration."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "audit_blocks",
        Column("block", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
        Column("earliest", Double, nullable=False),
        Column("latest", Double, nullable=False),
    )
    op.create_table(
        "audit_terms",
        Column("block", BigInteger, primary_key=True),
        Column("term", BigInteger, primary_key=True),
        Column("offsets", LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
