"""Files open for writing, which are saved whole when closed and dropped after a failure."""

import io
from collections.abc import Callable
from typing import Any


class _Draft(io.IOBase):
    getvalue: Callable[[], Any]

    def __init__(self, save: Callable[[Any], None]) -> None:
        super().__init__()
        self._save = save

    def close(self) -> None:
        if not self.closed:
            content = self.getvalue()
            super().close()
            self._save(content)

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        else:
            super().close()

    def __del__(self) -> None:
        """A draft that nobody closed may be half written."""


class TextDraft(_Draft, io.StringIO):
    pass


class BytesDraft(_Draft, io.BytesIO):
    pass
