"""The audit log's SQL."""

from sqlite3 import IntegrityError

from sqlalchemy import Connection, LargeBinary, cast, select

from checkrein.store.chain import START, Link, Row, next_link
from checkrein.store.schema import audit
from checkrein.store.sqlite import driver_of, write_transaction

PAGE_ROWS = 1000

# SQLite lets an edit leave a value of any type in a column.
_rows = select(audit.c.seq, cast(audit.c.body, LargeBinary), cast(audit.c.mac, LargeBinary))


class AuditTable:
    def __init__(self, connection: Connection, key: bytes) -> None:
        self._connection = connection
        self._key = key
        # Appending is on every call's path, so it goes straight to the driver.
        self._cursor = driver_of(connection).cursor()
        self._insert = str(audit.insert().compile(connection))
        self._head = self._read_head()

    def append(self, body: bytes) -> None:
        try:
            self._head = self._insert_after(self._head, body)
        except IntegrityError:
            # Another process took that number. The primary key is what keeps the chain single.
            with write_transaction(self._connection):
                head = self._insert_after(self._read_head(), body)
            self._head = head

    def page(self, beyond: int | None, *, newest_first: bool) -> list[Row]:
        query = _rows.order_by(audit.c.seq.desc() if newest_first else audit.c.seq).limit(PAGE_ROWS)
        if beyond is not None:
            query = query.where(audit.c.seq < beyond if newest_first else audit.c.seq > beyond)
        return [(seq, body, mac) for seq, body, mac in self._connection.execute(query).all()]

    def _insert_after(self, head: Link, body: bytes) -> Link:
        seq, mac = link = next_link(self._key, head, body)
        self._cursor.execute(self._insert, (seq, body, mac))
        return link

    def _read_head(self) -> Link:
        row = self._connection.execute(_rows.order_by(audit.c.seq.desc()).limit(1)).first()
        return (row[0], row[2]) if row else START
