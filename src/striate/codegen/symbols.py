"""The symbols that an object file uses and does not define.

LLVM's linker would look for them among the libraries that the process happens to have loaded, which differ
from system to system, and would end the process if one is missing.
"""

import struct
from collections.abc import Iterator

import llvmlite.binding as llvm

_ELF_MAGIC = b"\x7fELF"
_ELF_SYMBOL = struct.Struct("<I2xH16x")  # of an Elf64_Sym: the offset of its name, and its section
_MACH_O_HEADER = struct.Struct("<16xI12x")  # of a mach_header_64: the number of load commands that follow
_MACH_O_COMMAND = struct.Struct("<II")  # its kind and its size
_MACH_O_TABLE = struct.Struct("<8xIII4x")  # of LC_SYMTAB: where the symbols start, their number, their names
_MACH_O_SYMBOL = struct.Struct("<IxB10x")  # of an nlist_64: the offset of its name, and its section
_LC_SYMTAB = 2
_NO_SECTION = 0  # in both formats


def unresolved_symbols(content: bytes) -> list[str]:
    read = _elf_table if content.startswith(_ELF_MAGIC) else _mach_o_table
    symbols, names = read(content)
    missing = (names[start:].partition(b"\0")[0] for start, section in symbols if section == _NO_SECTION)
    return [name.decode() for name in missing if name]  # ELF's table starts with a nameless entry


def _elf_table(content: bytes) -> tuple[Iterator[tuple[int, ...]], bytes]:
    with llvm.ObjectFileRef.from_data(content) as file:
        wanted = b".symtab", b".strtab"
        tables = {section.name(): section.data() for section in file.sections() if section.name() in wanted}
    return _ELF_SYMBOL.iter_unpack(tables[b".symtab"]), tables[b".strtab"]


def _mach_o_table(content: bytes) -> tuple[Iterator[tuple[int, ...]], bytes]:
    (commands,), position = _MACH_O_HEADER.unpack_from(content), _MACH_O_HEADER.size
    for _ in range(commands):
        kind, size = _MACH_O_COMMAND.unpack_from(content, position)
        if kind == _LC_SYMTAB:
            start, count, names = _MACH_O_TABLE.unpack_from(content, position)
            symbols = content[start : start + count * _MACH_O_SYMBOL.size]
            return _MACH_O_SYMBOL.iter_unpack(symbols), content[names:]
        position += size
    raise ValueError("the object file has no table of symbols")
