"""What the coding-agent hook has asked or denied."""

from alembic import op
from sqlalchemy import Column, Double, LargeBinary, Text

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "questions",
        Column("id", Text, primary_key=True),
        Column("run", Text, primary_key=True),
        Column("asked", Double, primary_key=True),
        Column("expires", Double, nullable=False),
        Column("sealed", LargeBinary, nullable=False),
    )
