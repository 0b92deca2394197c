"""Where Striate keeps its caches, and how it writes a file so that a crash never leaves half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def cache_folder(name: str) -> Path:
    """The user's own cache of this name, private to them. Raises OSError where it cannot be made."""
    root = Path(os.environ.get("STRIATE_CACHE") or platformdirs.user_cache_dir("striate"))
    (root / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    return root / name


@contextmanager
def replacing(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block succeeds.

    A durable file is on the disk before it is renamed, so that it survives a power cut.
    """
    path = Path(path)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield temporary
        if durable:
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
