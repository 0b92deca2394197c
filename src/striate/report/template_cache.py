"""Compiled templates are kept on disk, since compiling them takes far longer than filling them."""

import hashlib
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from striate.codegen import Store

_STORE = Store("templates", files_kept=100)


class TemplateCache(jinja2.BytecodeCache):
    """Jinja itself passes over an entry from another source of the template, or from another Python.

    The code also depends on Jinja's version and on the environment's options, which `set_up_in` holds.
    """

    def __init__(self, set_up_in: Path) -> None:
        self._maker = jinja2.__version__.encode() + set_up_in.read_bytes()

    def load_bytecode(self, bucket: Bucket) -> None:
        if stored := _STORE.read(self._key(bucket)):
            bucket.bytecode_from_string(stored)

    def dump_bytecode(self, bucket: Bucket) -> None:
        _STORE.write(self._key(bucket), bucket.bytecode_to_string())

    def _key(self, bucket: Bucket) -> str:
        return hashlib.sha256(self._maker + bucket.key.encode()).hexdigest()
