"""`run.files`: file operations that are checked against the spec's `files` rules as each file is opened."""

import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any

from checkrein.confine.descriptors import FileRefused, folder_at, names_in, open_file, replace_file, status
from checkrein.confine.paths import INVALID, Access, PathRules, entry
from checkrein.confine.places import Place, absolute, resolve
from checkrein.core.decision import Reason, Verdict
from checkrein.core.errors import UsageError

AnyPath = str | os.PathLike[str]

_MODES = [kind + form for kind in "rwax" for form in ("", "t", "b")]
_TOO_LARGE = Reason.deny(
    "files.too_large",
    "The file is larger than may be read.",
    suggestion="Read a smaller file, or raise `files.max_read_bytes`.",
)
_SHARED = Reason.deny(
    "files.hard_link",
    "The file has another name, which may be outside the roots.",
    suggestion="Write the whole file instead of appending to it.",
)


class Files:
    """One agent's files. A refusal raises Denied, and any other failure the usual OSError."""

    def __init__(
        self,
        rules: PathRules,
        agent: str | None,
        refuse: Callable[[str, Reason], Exception],
        approved: Callable[[str], bool],
        admit: Callable[[str], None],
    ) -> None:
        """`admit` is called before each operation, so a retained handle stops working when its run does."""
        if os.open not in os.supports_dir_fd:
            raise UsageError("This system cannot open files safely. Use Linux, macOS or WSL.")
        self._rules, self._refuse, self._approved, self._admit = rules, refuse, approved, admit
        self._bounds = rules.bounds(agent).rooted()

    def open(self, path: AnyPath, mode: str = "r", *, encoding: str | None = None) -> IO[Any]:
        """Open a file. With `w`, nothing is saved until it is closed, or its `with` block ends without an error."""
        if mode not in _MODES:
            raise UsageError("The mode is `r`, `w`, `a` or `x`, with `b` after it for bytes.")
        reads, binary = "r" in mode, "b" in mode
        text = encoding or ("utf-8-sig" if reads else "utf-8")
        if "w" in mode:
            with self._reporting("write"):
                self._checked_path(path, "write")
            if binary:
                return BytesDraft(partial(self.write_bytes, path))
            return TextDraft(partial(self.write_text, path, encoding=text))
        access: Access = "read" if reads else "write"
        with self._reporting(access), _parent_of(self._checked_path(path, access)) as (folder, name):
            opener = partial(self._open_checked, folder)
            return open(name, mode, encoding=None if binary else text, opener=opener)

    def read_bytes(self, path: AnyPath) -> bytes:
        data = bytearray()
        with self.open(path, "rb") as file, self._reporting("read"):
            while chunk := file.read(2**16):
                data += chunk
                if len(data) > self._bounds.max_read_bytes:
                    raise FileRefused(_TOO_LARGE)
        return bytes(data)

    def read_text(self, path: AnyPath, *, encoding: str = "utf-8-sig") -> str:
        with suppress(UnicodeDecodeError):  # that error would carry the file's content
            return io.TextIOWrapper(io.BytesIO(self.read_bytes(path)), encoding).read()
        raise UsageError("The file is not text in this encoding. Pass `encoding=`, or use `read_bytes`.")

    def write_bytes(self, path: AnyPath, data: bytes) -> None:
        with self._reporting("write"), _parent_of(self._checked_path(path, "write")) as (folder, name):
            replace_file(folder, name, data)

    def write_text(self, path: AnyPath, text: str, *, encoding: str = "utf-8") -> None:
        with suppress(UnicodeEncodeError):
            return self.write_bytes(path, text.encode(encoding))
        raise UsageError("The text cannot be written in this encoding.")

    def exists(self, path: AnyPath) -> bool:
        with (
            self._reporting("exists"),
            suppress(FileNotFoundError, NotADirectoryError),
            _parent_of(self._checked_path(path, "read")) as (folder, name),
        ):
            return status(folder, name) is not None
        return False

    def mkdir(self, path: AnyPath) -> None:
        """Make a folder and those above it, unless they exist."""
        with self._reporting("mkdir"):
            with suppress(FileRefused, FileNotFoundError), folder_at(self._checked_path(path, "read")):
                return
            with folder_at(self._checked_path(path, "write"), create=True):
                return

    def remove(self, path: AnyPath) -> None:
        """Remove a file, an empty folder, or a link but not what it leads to."""
        with (
            self._reporting("remove"),
            _parent_of(self._checked_path(path, "write", entry)) as (folder, name),
        ):
            found = status(folder, name)
            remove = os.rmdir if found and stat.S_ISDIR(found.st_mode) else os.unlink
            remove(name, dir_fd=folder)

    def list(self, path: AnyPath = ".") -> list[str]:
        """The names in a folder, sorted, without those that may not be read."""
        with self._reporting("list"), folder_at(self._checked_path(path, "read")) as folder:
            return [name for name in names_in(folder) if self._readable(os.path.join(path or ".", name))]

    def _readable(self, path: str) -> bool:
        with suppress(FileRefused):
            return bool(self._checked_path(path, "read"))
        return False

    def _checked_path(self, path: AnyPath, access: Access, find: Callable[[str], Place] = resolve) -> str:
        """The real path, if it is within the bounds."""
        spelt = os.fspath(path)
        try:
            place = find(absolute(spelt, self._bounds.start))
            os.fsencode(place.real)
        except ValueError:
            raise FileRefused(INVALID) from None
        reason = self._rules.objection(place, access, self._bounds)
        if reason and not (reason.verdict is Verdict.ASK and self._approved(spelt)):
            raise FileRefused(replace(reason, verdict=Verdict.DENY))
        return place.real

    def _open_checked(self, folder: int, name: str, flags: int) -> int:
        file = open_file(folder, name, flags)
        found, writes = os.fstat(file), flags & os.O_WRONLY
        if found.st_nlink > 1 if writes else found.st_size > self._bounds.max_read_bytes:
            os.close(file)
            raise FileRefused(_SHARED if writes else _TOO_LARGE)
        return file

    @contextmanager
    def _reporting(self, operation: str) -> Iterator[None]:
        """Records refusals, and keeps the path, which is a tool's argument, out of errors."""
        self._admit(operation)
        try:
            yield
        except FileRefused as refusal:
            raise self._refuse(operation, refusal.reason) from None
        except OSError as error:
            raise OSError(error.errno, error.strerror) from None


@contextmanager
def _parent_of(real: str) -> Iterator[tuple[int, str]]:
    """The open folder that holds a path, and its name there."""
    above, name = os.path.split(real)
    with folder_at(above) as folder:
        yield folder, name or "."


class _Draft(io.IOBase):
    """A file open for writing: saved atomically when it is closed, and discarded after an error."""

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
