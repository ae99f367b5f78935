"""Schema changes. The name of each file under `versions` starts with its revision."""

from threading import Lock

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

# Alembic keeps the running migration in module globals.
_one_at_a_time = Lock()


def upgrade(connection: Connection) -> None:
    """Bring the schema up to date, inside the caller's transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "checkrein.store:migrations")
    with _one_at_a_time:
        command.upgrade(config, "head")
