"""State that outlives a process. SQLAlchemy loads at the first use, and Alembic only to migrate."""

from os import PathLike

from checkrein.store.audit import AuditLog
from checkrein.store.chain import BrokenChain
from checkrein.store.database import Database
from checkrein.store.folder import state_folder

__all__ = ["BrokenChain", "Store"]


class Store:
    """The state folder: `state`, else CHECKREIN_STATE, else the user's. Nothing is touched until used."""

    def __init__(self, state: str | PathLike[str] | None = None) -> None:
        self.folder = state_folder(state)
        self._database = Database(self.folder)
        self.audit = AuditLog(self._database)

    def close(self) -> None:
        """Write any waiting records and release the files. A later use opens them again."""
        self.audit.close()
        self._database.close()
