"""The vault's secrets and data keys."""

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "vault_keys",
        Column("version", BigInteger, primary_key=True, autoincrement=False),
        Column("wrapped", LargeBinary, nullable=False),
    )
    op.create_table(
        "vault_secrets",
        Column("name", Text, primary_key=True),
        Column("version", BigInteger, nullable=False),
        Column("sealed", LargeBinary, nullable=False),
    )
