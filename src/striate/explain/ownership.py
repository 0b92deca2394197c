"""Writing into a folder that may hold the user's own files.

A hidden list there holds the hash of each file that we wrote. A file that is not on it, or that has been
edited since, is the user's.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from striate.errors import StriateError
from striate.files import replacing

_LIST = ".striate-written"


def write_own_files(
    folder: Path, contents: Mapping[str, bytes], keep: Iterable[str | os.PathLike[str]]
) -> list[Path]:
    """Write all the files, by their relative paths, or else none. Those in `keep` are never replaced."""
    if folder.is_file():
        raise StriateError(f"{folder} is a file, and an explanation needs a folder")
    paths = [folder / name for name in contents]
    existing = [path for path in paths if os.path.lexists(path)]
    for kept in map(Path, keep):
        if kept.exists() and any(path.exists() and path.samefile(kept) for path in existing):
            raise StriateError(f"the explanation would replace its input {kept}; choose another folder")
    ours = set((folder / _LIST).read_bytes().split()) if (folder / _LIST).exists() else set()
    for path in existing:
        if path.is_symlink() or not path.is_file() or _hash(path.read_bytes()) not in ours:
            raise StriateError(
                f"the explanation would replace {path}, which Striate did not write; choose another folder"
            )

    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    listed = b"\n".join(sorted(ours | set(map(_hash, contents.values()))))
    # The list goes first, so that an interruption leaves no file of ours off it.
    for path, content in (folder / _LIST, listed), *zip(paths, contents.values(), strict=True):
        with replacing(path, durable=False) as temporary:
            temporary.write_bytes(content)
    return paths


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
