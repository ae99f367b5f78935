"""Where the MCP servers' tools were last seen to differ from their pins."""

from alembic import op
from sqlalchemy import Column, Double, Text

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "drift",
        Column("server", Text, primary_key=True),
        Column("tool", Text, primary_key=True),
        Column("pin", Text, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("since", Double, nullable=False),
    )
