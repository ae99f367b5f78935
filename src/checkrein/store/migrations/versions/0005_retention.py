"""Tenants' storage totals and the pruning schedule."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Text

revision = "0005"
down_revision = "0004"

_COUNT = "UPDATE tenant_usage SET size = size + NEW.size - OLD.size WHERE tenant = COALESCE(NEW.tenant, '');"
_TRIGGER = "CREATE TRIGGER count_usage AFTER UPDATE OF size ON runs FOR EACH ROW"


def upgrade() -> None:
    op.create_index("approvals_by_run", "approvals", ["run"])
    op.create_table(
        "prune_schedule",
        Column("finished", Double),
        Column("holder", Text),
        Column("held_until", Double, nullable=False),
    )
    op.execute("INSERT INTO prune_schedule (held_until) VALUES (0)")
    op.create_table(
        "tenant_usage",
        Column("tenant", Text, primary_key=True),
        Column("size", BigInteger, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        op.execute(f"{_TRIGGER} BEGIN {_COUNT} END")
    else:
        op.execute(
            f"CREATE FUNCTION count_usage() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {_COUNT} RETURN NULL; END$$"
        )
        op.execute(f"{_TRIGGER} EXECUTE FUNCTION count_usage()")
