"""A cache's folder of files. One that is missing, damaged or unwritable costs time and nothing else."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from striate.files import cache_folder, replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Store(NamedTuple):
    """A key is a digest of all that its content depends on."""

    name: str
    files_kept: int  # past this many, the older half goes

    def read(self, key: str) -> bytes | None:
        with suppress(OSError):
            stored = (cache_folder(self.name) / key).read_bytes()
            checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == _checksum(key, content):
                return content
        return None

    def write(self, key: str, content: bytes) -> None:
        with suppress(OSError):
            folder = cache_folder(self.name)
            _prune(folder, self.files_kept)
            with replacing(folder / key, durable=False) as temporary:
                temporary.write_bytes(_checksum(key, content) + content)


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


@cache  # once in a process
def _prune(folder: Path, files_kept: int) -> None:
    files = list(folder.iterdir())
    if len(files) > files_kept:
        for file in sorted(files, key=lambda file: file.stat().st_mtime)[: -files_kept // 2]:
            file.unlink()
