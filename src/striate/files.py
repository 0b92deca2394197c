"""Where Striate keeps its caches, and how it writes a file so that a crash never leaves half of one."""

import hashlib
import os
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path, PurePath

import platformdirs

from striate.errors import StriateError
from striate.operating_systems import change_time

_WRITTEN_LIST = ".striate-written"
# Windows renames no file that is open, and virus scanners and indexers open each new one for a moment.
_WAITS_FOR_OTHERS = (0.01, 0.03, 0.1, 0.3, 0.6) if sys.platform == "win32" else ()  # seconds
_FORBIDDEN_ON_WINDOWS = re.compile(r'[<>:"|?*\x00-\x1f]')  # a colon would name a hidden stream in a file


def cache_folder(name: str) -> Path:
    """The user's own cache of this name, private to them. Raises OSError where it cannot be made."""
    root = Path(os.environ.get("STRIATE_CACHE") or platformdirs.user_cache_dir("striate"))
    (root / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    return root / name


def file_identity(path: Path) -> tuple[int, ...]:
    """It differs once the file is edited or replaced, even if its size and its date are preserved."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, change_time(path, status)


@contextmanager
def replacing(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block succeeds."""
    with temporary_beside(Path(path)) as temporary:
        yield temporary
        move_into_place(temporary, Path(path), durable=durable)


@contextmanager
def temporary_beside(path: Path) -> Iterator[Path]:
    """Yield an unused path in the same folder. Whatever is still there after the block is deleted."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def move_into_place(temporary: Path, path: Path, *, durable: bool = True) -> None:
    """A durable file is on the disk before it is renamed, so that it survives a power cut.

    Raises PermissionError on Windows if some program keeps `path` open, or mapped into its memory.
    """
    if durable:
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
    for seconds in _WAITS_FOR_OTHERS:
        with suppress(PermissionError):
            temporary.replace(path)
            return
        time.sleep(seconds)
    try:
        temporary.replace(path)
    except PermissionError as error:
        reason = f"{error.strerror} (another program may have the file open)"
        raise PermissionError(error.errno, reason, os.fspath(path)) from None


class OutputFolder:
    """A folder that may hold the user's own files, which are never replaced.

    A hidden list there has the hash of each file that we wrote. A file that is not on it, or that has been
    edited since, is the user's.
    """

    def __init__(self, path: Path) -> None:
        if path.is_file():
            raise StriateError(f"{path} is a file, and the results need a folder")
        self.path, self._list = path, path / _WRITTEN_LIST
        self._ours = set(self._list.read_text("ascii", "replace").split()) if self._list.exists() else set()
        self._claimed: set[str] = set()

    def claim(self, name: str) -> str:
        """A stem for this input's results. Where inputs share a name, later ones get their folder's too."""
        path = PurePath(name)
        if sys.platform == "win32":  # a name may come from a table, and not from the disk
            path = PurePath(_FORBIDDEN_ON_WINDOWS.sub("-", name.removeprefix(path.drive)))
        own = PurePath(path.name.removesuffix(".gz")).stem
        longer = f"{path.parent.name}-{own}".lstrip("-")
        candidates = chain([own, longer], (f"{longer}-{number}" for number in count(2)))
        stem = next(stem for stem in candidates if stem and stem.casefold() not in self._claimed)
        self._claimed.add(stem.casefold())
        return stem

    def require_ours(self, name: str) -> None:
        path = self.path / name
        if os.path.lexists(path) and (
            path.is_symlink() or not path.is_file() or _hash(path) not in self._ours
        ):
            raise StriateError(
                f"that would replace {path}, which Striate did not write; choose another folder"
            )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Like `replacing`, for a path within the folder."""
        self.require_ours(name)
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable=False) as temporary:
            yield temporary
            # The list goes first, so that an interruption leaves no file of ours off it.
            with self._list.open("a") as listed:
                listed.write(f"\n{_hash(temporary)}")


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
