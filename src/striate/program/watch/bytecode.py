"""What a function reads, as its bytecode spells it: `config.sizes[0]`, `len(data)`."""

import dis
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any, Literal, NamedTuple


class Step(NamedTuple):
    kind: Literal["attribute", "item", "length", "increment"]
    key: Any = None

    def spelled(self, owner: str) -> str:
        return f"{owner}.{self.key}" if self.kind == "attribute" else f"{owner}[{self.key!r}]"


# The steps from a name to what is used. Past the last, the code may do anything with the value.
Path = tuple[Step, ...]
INCREMENT = (Step("increment"),)  # `count += 1` reads the count, but not for the trace

_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_BOOKKEEPING = ("EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL")


@dataclass
class Reads:
    globals: dict[str, set[Path]] = field(default_factory=lambda: defaultdict(set))
    cells: dict[str, set[Path]] = field(default_factory=lambda: defaultdict(set))
    loose: set[Path] = field(default_factory=set)  # these start from a local or a result: from any object
    imports: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)  # texts that could name an attribute, as for getattr
    names: set[str] = field(default_factory=set)  # of every global, builtin and attribute


@lru_cache(maxsize=1024)
def reads_of(code: CodeType) -> Reads:
    """What this code reads, with the functions and comprehensions inside it."""
    reads = Reads()
    _scan(code, set(code.co_freevars), reads)
    return reads


def _scan(code: CodeType, cells: set[str], reads: Reads) -> None:
    cells = cells - set(code.co_cellvars)
    reads.names.update(code.co_names)
    for constant in code.co_consts:
        _scan_constant(constant, cells, reads)

    listing = [x for x in dis.get_instructions(code) if x.opname not in _BOOKKEEPING or x.is_jump_target]
    position = 0
    while position < len(listing):
        instruction = listing[position]
        name, (path, end) = instruction.argval, _path_after(listing, position)
        if instruction.opname == "MATCH_CLASS":  # `case Settings(size=n)` reads attributes by their text
            reads.names.add("getattr")
        if instruction.opname in _GLOBALS:
            reads.globals[name].add(path)
        elif instruction.opname == "LOAD_DEREF" and name in cells:
            reads.cells[name].add(path)
        elif instruction.opname == "IMPORT_NAME":
            reads.imports.add(name)
            end = position + 1
        elif instruction.opname in _ATTRIBUTES:
            reads.loose.add((Step("attribute", name), *path))
        else:
            end = position + 1
        position = end


def _scan_constant(constant: Any, cells: set[str], reads: Reads) -> None:
    if isinstance(constant, CodeType):
        _scan(constant, cells, reads)
    elif isinstance(constant, tuple | frozenset):
        for item in constant:
            _scan_constant(item, cells, reads)
    elif isinstance(constant, str):
        reads.words.update(word for word in constant.split(".") if word.isidentifier())


def _path_after(listing: list[dis.Instruction], start: int) -> tuple[Path, int]:
    """The steps taken from the value that one instruction loads, and the position after them."""
    path, position = [], start + 1
    while position + 1 < len(listing) and not listing[position].is_jump_target:
        this, following = listing[position : position + 2]
        if this.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(Step("attribute", this.argval))
            position += 1
        elif this.opname in _CONSTANTS and isinstance(this.argval, int | str) and _subscripts(following):
            path.append(Step("item", this.argval))
            position += 2
        else:
            if (this.opname, this.arg) == ("CALL", 1) and _follows_len(listing, start):
                path.append(Step("length"))
            elif this.opname in _CONSTANTS and following.argrepr == "+=":
                path += INCREMENT
            break
    return tuple(path), position


def _subscripts(instruction: dis.Instruction) -> bool:
    is_subscript = instruction.opname == "BINARY_SUBSCR" or instruction.argrepr == "[]"  # the latter in 3.14
    return is_subscript and not instruction.is_jump_target


def _follows_len(listing: list[dis.Instruction], start: int) -> bool:
    """Whether the expression that goes on at `start` opens the brackets of `len`."""
    if listing[start].opname in _ATTRIBUTES:  # of a local, which the instruction before loads
        start -= 1
    before = listing[start - 1]
    return before.opname in _GLOBALS and before.argval == "len"
