"""The quarantine."""

from alembic import op
from sqlalchemy import Column, Double, LargeBinary, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "quarantine",
        Column("id", Text, primary_key=True),
        Column("run", Text, nullable=False),
        Column("tenant", Text),
        Column("tool", Text),
        Column("created", Double, nullable=False),
        Column("expires", Double, nullable=False),
        Column("sealed", LargeBinary, nullable=False),
    )
    op.create_index("quarantine_by_run", "quarantine", ["run"])
    op.create_index("quarantine_by_expiry", "quarantine", ["expires"])
