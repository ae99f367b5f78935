"""The approvals whose end a webhook is still to be told of."""

from alembic import op
from sqlalchemy import Column, Double, LargeBinary, Text

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "approval_events",
        Column("id", Text, primary_key=True),
        Column("receiver", Text, nullable=False),
        Column("expires", Double, nullable=False),
        Column("request", LargeBinary, nullable=False),
        Column("answer", LargeBinary),
    )
