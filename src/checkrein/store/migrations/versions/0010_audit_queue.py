"""Writers that run side by side: the audit records that wait for their place in the chain."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary

revision = "0010"
down_revision = "0009"

# The shared lock keeps a tenant's total from being first counted while one of its runs changes size.
_COUNT_USAGE = """
CREATE OR REPLACE FUNCTION count_usage() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
PERFORM pg_advisory_xact_lock_shared(hashtextextended('quota ' || coalesce(NEW.tenant, ''), 0));
UPDATE tenant_usage SET size = size + NEW.size - OLD.size WHERE tenant = coalesce(NEW.tenant, '');
RETURN NULL; END$$
"""


def upgrade() -> None:
    op.create_table(
        "audit_queue",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("body", LargeBinary, nullable=False),
        Column("mac", LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute(_COUNT_USAGE)
