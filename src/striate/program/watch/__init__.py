"""Notices when something that a traced function read from its surroundings has changed.

`bytecode` lists what a piece of code reads, `walk` follows those reads through the live objects, and each
spot that it reaches becomes one of the `places` that are compared before every call.
"""

from striate.program.watch.walk import Watch

__all__ = ["Watch"]
