"""Writing an explanation into a folder that may hold the user's own files."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from striate.errors import StriateError
from striate.files import OutputFolder


def write_own_files(
    folder: Path, contents: Mapping[str, bytes], keep: Iterable[str | os.PathLike[str]]
) -> list[Path]:
    """Write all the files, by their relative paths, or else none. Those in `keep` are never replaced."""
    out, paths = OutputFolder(folder), [folder / name for name in contents]
    for kept in map(Path, keep):
        if kept.exists() and any(path.exists() and path.samefile(kept) for path in paths):
            raise StriateError(f"the explanation would replace its input {kept}; choose another folder")
    for name in contents:
        out.require_ours(name)
    for name, content in contents.items():
        with out.writing(name) as temporary:
            temporary.write_bytes(content)
    return paths
